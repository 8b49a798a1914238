"""Which of a node's zones are free? Events go into a `ZoneTracker`, and a `ZoneEstimate` comes out.

`docs/ledger.md` follows one node through it.

tracker      the last baseline, and the pods' events since
source       where baselines come from
lifecycle    what is known of each pod's coming and going
state        one possible state of the zones
replay       carries weighted states through events
estimate     the result, and what it means for one more pod
exact_state  the agent's state as a source of baselines
nrt_sample   a plain NRT as a source of baselines
counting     which events an NRT already shows
devices      an NRT's devices, squared with the Node
picks        CPUs and devices that the kubelet has picked in other zones than predicted
inference    what an NRT hides
locating     where a leaving pod is, if nobody saw it placed
units, groupings, mask_search    the solver behind those two
machine      what alike nodes share
"""
