"""Finds the pods that stay pending because the scheduler's call to an extender fails."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from extender.doctor.findings import Check, Finding
from extender.doctor.survey import Survey
from extender.output import counted
from policies.reasons import PREFIX
from policies.refusal import Code

# A plugin's error starts otherwise: with "running", and its name.
_NO_ANSWER = re.compile(
    r'(Post|parse|extender) "|[Ff]ailed \S+ with extender'
    r"|invalid character |json: |(unexpected )?EOF$|context deadline exceeded \(Client"
)
# Vetoes, a gang's waits, and races with another call.
_ROUTINE = re.compile(rf"\(({'|'.join(Code)})\)$|has called again|is already on|has been replaced")
_LONGEST_QUOTE = 300


def check_calls(survey: Survey, ours: Collection[str]) -> Iterator[Finding]:
    """`ours` are the profiles that ask numafit."""
    failed: dict[str, dict[str, str]] = defaultdict(dict)
    for pod, (name, said) in sorted(survey.errors.items()):
        if name in ours and _is_failed_call(said):
            failed[name][pod] = said
    for name, messages in sorted(failed.items()):
        pod, said = next(iter(messages.items()))
        yield Finding(
            Check.SERVE,
            f"the scheduler's call to an extender fails for {counted(len(messages), 'pod')} with "
            f"schedulerName: {name}. {pod} has: {' '.join(said.split())[:_LONGEST_QUOTE]}",
            "a restart does this for a moment, so look again. If it stays, compare urlPrefix, "
            "its scheme and tlsConfig with numafit serve's flags, and read numafit's log",
            list(messages),
        )


def _is_failed_call(message: str) -> bool:
    if message.startswith(PREFIX):
        return not _ROUTINE.search(message)
    return bool(_NO_ANSWER.match(message))
