"""What the scheduler's own message says of the rules that `explain` cannot check."""

from extender.objects.affinity import DRA_CLAIMS, SPREAD, VOLUMES

AFFINITY, HOST_PORTS = "affinity", "host ports"
_PHRASES = {
    AFFINITY: ("pod affinity", "anti-affinity"),
    SPREAD: ("topology spread",),
    VOLUMES: ("volume", "free storage"),
    HOST_PORTS: ("free ports",),
    DRA_CLAIMS: ("resourceclaim", "resource claim", "allocate all claims", "device class"),
}


def rules_named_in(message: str) -> list[str]:
    """The part on preemption repeats the reasons, or gives others that are beside the point."""
    text = message.partition(" preemption: ")[0].lower()
    return [rule for rule, phrases in _PHRASES.items() if any(each in text for each in phrases)]
