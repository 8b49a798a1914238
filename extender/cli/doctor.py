"""`numafit doctor`: finds set-up mistakes."""

import argparse
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from extender.cache.snapshot import load_snapshot
from extender.cli import options
from extender.cli.loading import Notices, counting, live_feeds, snapshot_objects
from extender.config.loader import load_config
from extender.config.model import Config
from extender.doctor.agents import check_agents
from extender.doctor.figures import check_figures
from extender.doctor.findings import Check, Finding, render
from extender.doctor.fingerprints import check_fingerprints
from extender.doctor.limits import check_limits
from extender.doctor.pools import check_pools
from extender.doctor.rbac import ServiceAccount, check_rbac
from extender.doctor.scheduler import check_scheduler, profile_names, read_scheduler_configs
from extender.doctor.survey import Survey
from extender.doctor.topology import check_topologies
from extender.errors import ClusterError, InputError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient, connect
from extender.kube.resources import TOPOLOGIES, AbsentError, open_list
from extender.output import counted, printable
from extender.terminal import Progress, Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the one that numafit serve is given")
    parser.add_argument(
        "--scheduler-config",
        metavar="FILE",
        help="a KubeSchedulerConfiguration, or manifests with one in a ConfigMap",
    )
    parser.add_argument(
        "--service-account",
        type=_service_account,
        metavar="NS/NAME",
        help="check the rights of this ServiceAccount instead of your own",
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=[each.value for each in Check],
        metavar="CHECK",
        help="leave out one check's findings: %(choices)s; repeatable",
    )
    options.add_output(parser)
    options.add_source(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.snapshot and arguments.service_account:
        raise InputError("--service-account needs a live cluster; a snapshot holds no rights")
    config = load_config(arguments.config)
    path = arguments.scheduler_config
    scheduler_configs = [] if path is None else read_scheduler_configs(path)
    findings = [e for each in scheduler_configs for e in check_scheduler(each, config.http_timeout)]
    examined = ["the scheduler's configuration"] if scheduler_configs else []
    with Progress() as progress, Notices("doctor", progress, most=0):  # they become findings
        survey = None
        if arguments.snapshot:
            survey = _from_snapshot(arguments.snapshot, config, progress)
        elif client := _client(arguments):
            findings += check_rbac(client, arguments.service_account, config)
            examined.append(f"the rights of {arguments.service_account or 'this user'}")
            survey = _from_cluster(client, config, progress)
        if survey:
            progress.begin("checking")
            survey.cache.finish_loading()
            schedulers = {name for each in scheduler_configs for name in profile_names(each)}
            findings += _check_cluster(survey, schedulers)
            examined.insert(0, _extent(survey))

    findings = [each for each in findings if each.check not in arguments.ignore]
    findings.sort(key=lambda each: not each.is_problem)
    if arguments.output == "json":
        options.print_json([each.as_json() for each in findings])
    else:
        print("\n".join(render(findings, examined, Style())), flush=True)
    if not scheduler_configs:
        options.notice("numafit doctor: notice: give --scheduler-config to check the scheduler too")
    return int(any(each.is_problem for each in findings))


def _client(arguments: argparse.Namespace) -> KubeClient | None:
    """None if there is no cluster, and only a scheduler's configuration was asked about."""
    try:
        return connect(arguments.kubeconfig, arguments.context)
    except ClusterError as error:
        wants = (arguments.kubeconfig, arguments.context, arguments.service_account)
        if any(wants) or not arguments.scheduler_config:
            raise
        options.notice(printable(f"numafit doctor: notice: no cluster was examined: {error}"))
        return None


def _from_snapshot(paths: list[str], config: Config, progress: Progress) -> Survey:
    survey = Survey(config, is_live=False)
    for document in snapshot_objects(paths, survey.feeds, progress):
        survey.note(document.fields)
        load_snapshot([document], survey.feeds)
    return survey


def _from_cluster(client: KubeClient, config: Config, progress: Progress) -> Survey:
    survey = Survey(config, is_live=True)

    def objects(pages: Iterable[Json]) -> Iterator[Json]:
        for page in pages:
            for item in page["items"]:
                survey.note(Fields(item))
                yield item

    for resource, feed in live_feeds(survey.feeds).items():
        try:
            _, pages = open_list(client, resource)
            feed.replace(counting(objects(pages), f"listing {resource.name}", progress))
        except AbsentError:
            survey.lacks_crd |= resource is TOPOLOGIES
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            survey.unread.add(feed.kind)
    return survey


def _check_cluster(survey: Survey, schedulers: set[str]) -> Iterator[Finding]:
    if survey.unread:
        yield Finding(
            Check.RBAC,
            f"this user may not list {', '.join(sorted(survey.unread))} objects, "
            "so the checks that need them were skipped",
            "run doctor as a user who may",
        )
    yield from check_topologies(survey)
    yield from check_figures(survey)
    yield from check_agents(survey)
    yield from check_fingerprints(survey)
    yield from check_pools(survey)
    yield from check_limits(survey, schedulers)


def _extent(survey: Survey) -> str:
    infos = survey.cache.nodes().values()
    nodes, topologies = sum(bool(i.node) for i in infos), sum(bool(i.nrt) for i in infos)
    pods = len(survey.cache.pods())
    return f"{counted(nodes, 'node')}, {counted(topologies, 'NRT')} and {counted(pods, 'pod')}"


def _service_account(text: str) -> ServiceAccount:
    parts = text.removeprefix("system:serviceaccount:").replace(":", "/").split("/")
    if len(parts) != len(ServiceAccount._fields) or not all(parts):
        raise argparse.ArgumentTypeError(
            f"expected NAMESPACE/NAME, such as kube-system/numafit, got {text!r}"
        )
    return ServiceAccount(*parts)
