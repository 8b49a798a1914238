"""`numafit doctor`: finds set-up mistakes."""

import argparse

from extender.cli import options, source
from extender.cli.console import Console
from extender.doctor.examination import Examination, Request
from extender.doctor.findings import Check, render
from extender.doctor.rbac import ServiceAccount
from extender.errors import InputError
from extender.terminal import Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler-config",
        metavar="FILE",
        help="a KubeSchedulerConfiguration, or manifests with one in a ConfigMap; "
        "default: the installed one",
    )
    parser.add_argument(
        "--service-account",
        type=_service_account,
        metavar="NS/NAME",
        help="check the rights of this ServiceAccount; default: those of numafit's pods, "
        "or else your own",
    )
    parser.add_argument(
        "--zoneless",
        action="append",
        default=[],
        metavar="RESOURCE",
        help="a device whose plugin reports no NUMA node, so that NRTs may lack it; repeatable",
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=[each.value for each in Check],
        metavar="CHECK",
        help="leave out one check's findings: %(choices)s; repeatable",
    )
    source.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.snapshot and arguments.service_account:
        raise InputError("--service-account needs a live cluster; a snapshot holds no rights")
    request = Request(
        source.source_of(arguments),
        arguments.scheduler_config,
        arguments.service_account,
        arguments.zoneless,
    )
    with Console("doctor", most_warnings=0) as console:  # they become findings
        examination = Examination(request, console.progress, console.notice)
        examination.run()
    ignored = [each for each in examination.findings if each.check in arguments.ignore]
    findings = [each for each in examination.findings if each.check not in arguments.ignore]
    findings.sort(key=lambda each: not each.is_problem)
    if arguments.output == "json":
        options.print_json([each.as_json() for each in findings])
    else:
        print("\n".join(render(findings, ignored, examination.examined, Style())), flush=True)
    if not examination.schedulers:
        console.notice("give --scheduler-config to check the scheduler too")
    return int(any(each.is_problem for each in findings))


def _service_account(text: str) -> ServiceAccount:
    parts = text.removeprefix("system:serviceaccount:").replace(":", "/").split("/")
    if len(parts) != len(ServiceAccount._fields) or not all(parts):
        raise argparse.ArgumentTypeError(
            f"expected NAMESPACE/NAME, such as kube-system/numafit, got {text!r}"
        )
    return ServiceAccount(*parts)
