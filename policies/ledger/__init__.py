"""What a node's zones hold now, given an old NRT and the pods that have come and gone since.

models     what alike machines share
stays      what is known of each pod's coming and going
counting   which of those comings and goings an NRT already shows
worlds     one possible state of the zones, and what one pod's arrival or departure makes of it
locate     where a pod can be that an NRT counts, when nobody saw it placed
anywhere   where a pod can be whose admission can no longer be followed
moves      which arrivals and departures the kubelet may take in either order
orders     plays those orders out
projection carries the worlds that an NRT allows forward through the moves
outlook    the result, and whether one more pod is safe in all of it
"""
