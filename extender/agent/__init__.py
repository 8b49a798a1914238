"""Runs on each node, and keeps its NRT equal to what the kubelet holds. See `docs/agent.md`.

hardware, checkpoints, pod_resources, settings    the four things that it reads
writes        wakes it when the kubelet writes
snapshots     reads them all at one moment
holdings      which checkpoint entries belong to pods that are still there
document      turns a snapshot into an NRT
publisher     writes that, unless it is unchanged or another exporter does
loop, probes  the process, which `assembly` puts together
"""
