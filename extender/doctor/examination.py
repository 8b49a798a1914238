"""Decides which checks can run, and runs them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple

from extender.config.model import Config
from extender.doctor.agents import check_agents
from extender.doctor.bypass import check_bypass
from extender.doctor.calls import check_calls
from extender.doctor.figures import check_figures
from extender.doctor.findings import Check, Finding, unchecked
from extender.doctor.fingerprints import check_fingerprints
from extender.doctor.installation import Installation, asking_numafit, check_config, examine_release
from extender.doctor.kubelets import Answers, ask_kubelets, check_kubelets
from extender.doctor.limits import check_limits
from extender.doctor.pools import check_pools
from extender.doctor.rbac import ServiceAccount, check_rbac
from extender.doctor.replicas import (
    SHIPPED_LEASE,
    Leadership,
    check_replicas,
    leadership_among,
    without_replicas,
)
from extender.doctor.rollouts import check_rollouts
from extender.doctor.scheduler import (
    Scheduler,
    check_address,
    examine_scheduler,
    read_scheduler_configs,
)
from extender.doctor.survey import Survey
from extender.doctor.topology import check_topologies
from extender.doctor.untried import check_untried
from extender.doctor.versions import check_versions
from extender.errors import ClusterError, InputError
from extender.fields import Fields, Json
from extender.kube.client import ApiError, KubeClient
from extender.kube.credentials import Credentials
from extender.kube.node_proxy import NodeProxy
from extender.kube.releases import Release
from extender.kube.resources import TOPOLOGIES, AbsentError, Resource, list_or_raise
from extender.loading.cluster import Source
from extender.loading.configuration import (
    DEFAULTS,
    NoConfigError,
    Say,
    config_for,
    installed_config,
    releases_of,
    using,
)
from extender.loading.objects import live_feeds, read_live, read_snapshot
from extender.output import counted
from extender.terminal import Progress


class Request(NamedTuple):
    source: Source
    scheduler_config: str | None = None  # a file; otherwise the installed one
    service_account: ServiceAccount | None = None  # whose rights to check
    zoneless: Sequence[str] = ()  # devices that NRTs may lack


class Examination:
    """Gathers what the request and the cluster offer, and runs the checks that it allows."""

    def __init__(self, request: Request, progress: Progress, say: Say) -> None:
        self.findings: list[Finding] = []
        self.examined: list[str] = []
        self.schedulers: list[Scheduler] = []
        self._request, self._progress, self._say = request, progress, say
        self._installations: list[Installation] = []
        self._knows_config = True

    def run(self) -> None:
        source, path = self._request.source, self._request.scheduler_config
        documents = [] if path is None else read_scheduler_configs(path)
        config, _ = config_for(source.config, None, self._say)
        self.findings += check_config(config)
        client = None if source.snapshot else _client(self._request, self._say)
        if client:
            config = self._read_releases(client, None if source.config is None else config)
        self.schedulers = [examine_scheduler(each, config.http_timeout) for each in documents]
        self._check_schedulers()
        config = replace(config, kube_version=source.kube_version)
        if source.snapshot:
            self._check_cluster(_from_snapshot(source.snapshot, config, self._progress), None)
        elif client:
            survey = _from_cluster(client, config, self._progress)
            self._check_rights(client, survey)
            self._check_cluster(survey, client)

    def _read_releases(self, client: KubeClient, given: Config | None) -> Config:
        """Returns the configuration to go by. A broken one is a finding here, and no error."""
        releases: list[Release] = []
        config, source, why = Config(), DEFAULTS, ""
        try:
            releases = releases_of(client)
            config, source = installed_config(releases)
        except NoConfigError as error:
            why = str(error)
            if given is None and not error.is_absent:
                self._knows_config = False
                message = f"nodePools was not compared with the kubelets, because {why}"
                self.findings.append(unchecked(Check.CONFIG, message, "pass --config"))
        except InputError:
            why = "the installed one is broken"
            self._knows_config = given is not None
        self._installations = [examine_release(each) for each in releases]
        self.findings += [finding for each in self._installations for finding in each.findings]
        if given is None:
            self._say(using(source, why))
            return config
        if not why and given != config:
            message = f"the nodes were checked against --config, which differs from {source}"
            fix = "leave --config out to check the one that numafit serve has"
            self.findings.append(unchecked(Check.CONFIG, message, fix))
        return given

    def _check_schedulers(self) -> None:
        """The one that is given is often the installed one, so no mistake is told twice."""
        given = [finding for each in self.schedulers for finding in each.findings]
        self.findings += given
        if self.schedulers:
            self.examined.append("the scheduler's configuration")
        told = {each.message for each in given}
        for release, schedulers, _ in self._installations:
            for scheduler in schedulers:
                self.schedulers.append(scheduler)
                self.findings += (e for e in scheduler.findings if e.message not in told)
                self.examined.append(f"the scheduler's configuration in {release}")

    def _check_rights(self, client: KubeClient, survey: Survey) -> None:
        def check(account: ServiceAccount | None) -> None:
            self.findings += list(check_rbac(client, account, survey.cache.config))
            self.examined.append(f"the rights of {account or 'this user'}")

        given = self._request.service_account
        accounts = {ServiceAccount(e.namespace, e.account) for e in survey.replicas if e.account}
        if given or not accounts:
            check(given)
            return
        try:
            for account in sorted(accounts):
                check(account)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            message = "this user may not create SubjectAccessReviews to check numafit's rights"
            self.findings.append(unchecked(Check.RBAC, message, "run doctor as a user who may"))

    def _check_cluster(self, survey: Survey, client: NodeProxy | None) -> None:
        survey.cache.finish_loading()
        if client and survey.replicas and not self._installations:
            self.findings += list(self._not_given())
            self._knows_config = self._request.source.config is not None
        answers = (
            ask_kubelets(client, survey, self._progress) if client and self._knows_config else {}
        )
        self._progress.begin("checking")
        names = asking_numafit(self.schedulers, survey.seen_with_numafit())
        if "Pod" not in survey.unread:
            of_replicas = list(self._check_replicas(survey, client, names))
            explained = names if any(each.is_problem for each in of_replicas) else ()
            self.findings += [*of_replicas, *check_untried(survey, names, explained)]
            self.findings += [*check_calls(survey, names), *self._check_addresses(survey)]
            self.findings += check_rollouts(client, survey.replicas) if client else ()
        of_objects = _check_objects(survey, names, self._request.zoneless)
        if self._knows_config:
            self.findings += [*of_objects, *check_kubelets(survey, answers)]
        else:
            self.findings += map(Finding.without_pools, of_objects)
        self.examined.insert(0, _extent(survey, answers))

    def _not_given(self) -> Iterator[Finding]:
        """A static pod, for one, reads its files from the node."""
        for check, whose, flag, given in (
            (Check.CONFIG, "numafit", "--config", self._request.source.config),
            (Check.SCHEDULER, "the scheduler", "--scheduler-config", self.schedulers),
        ):
            if not given and not any(each.check is check for each in self.findings):
                message = f"{whose}'s configuration is in no ConfigMap that was found"
                yield unchecked(check, message, f"pass {flag}")

    def _check_replicas(
        self, survey: Survey, client: KubeClient | None, names: set[str]
    ) -> Iterator[Finding]:
        def leadership(
            schedulers: Sequence[Scheduler], release: Release | None = None
        ) -> Leadership:
            if not (schedulers and client):
                return Leadership.NOT_ASKED
            own = [each for each in survey.replicas if not release or each.belongs_to(release)]
            return leadership_among(own, schedulers[0].lease, client)

        untried = sorted(pod for pod, name in survey.untried.items() if name in names)
        replicas, now = survey.replicas, survey.taken_at()
        if self._installations:
            installed = (each for each in self._installations if each.release.runs_numafit)
            releases = {
                each.release: leadership(each.schedulers, each.release) for each in installed
            }
            yield from check_replicas(replicas, releases, Leadership.NOT_ASKED, untried, now)
        elif replicas:
            yield from check_replicas(replicas, {}, leadership(self.schedulers), untried, now)
        elif client:
            state = (
                leadership(self.schedulers) if self.schedulers else SHIPPED_LEASE.leadership(client)
            )
            yield without_replicas(None, state, untried)

    def _check_addresses(self, survey: Survey) -> Iterator[Finding]:
        for release, schedulers, _ in self._installations:
            for scheduler in schedulers:
                yield from check_address(
                    scheduler, [e for e in survey.replicas if e.belongs_to(release)]
                )
        for scheduler in () if self._installations else self.schedulers:
            yield from check_address(scheduler, survey.replicas)


def _client(request: Request, say: Say) -> NodeProxy | None:
    """None if there is no cluster, and only a scheduler's configuration was asked about."""
    source = request.source
    try:
        return NodeProxy(Credentials(source.kubeconfig, source.context))
    except ClusterError as error:
        wants = (source.kubeconfig, source.context, request.service_account)
        if any(wants) or not request.scheduler_config:
            raise
        say(f"no cluster was examined: {error}")
        return None


def _from_snapshot(paths: Sequence[str], config: Config, progress: Progress) -> Survey:
    survey = Survey(config, is_live=False)
    read_snapshot(paths, survey.feeds, progress, lambda document: survey.note(document.fields))
    return survey


def _from_cluster(client: KubeClient, config: Config, progress: Progress) -> Survey:
    survey = Survey(config, is_live=True)

    def list_all(client: KubeClient, resource: Resource) -> Iterator[Json]:
        """What stops other commands is a finding here."""
        try:
            for item in list_or_raise(client, resource):
                survey.note(Fields(item))
                yield item
        except AbsentError:
            survey.lacks_crd |= resource is TOPOLOGIES
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            survey.unread.add(live_feeds(survey.feeds)[resource].kind)

    read_live(client, survey.cache, survey.feeds, progress, list_all)
    return survey


def _check_objects(
    survey: Survey, schedulers: set[str], zoneless: Sequence[str]
) -> Iterator[Finding]:
    if survey.unread:
        yield Finding(
            Check.RBAC,
            f"this user may not list {', '.join(sorted(survey.unread))} objects, "
            "so the checks that need them were skipped",
            "run doctor as a user who may",
        )
    yield from check_topologies(survey, zoneless)
    yield from check_figures(survey)
    yield from check_agents(survey)
    yield from check_fingerprints(survey)
    yield from check_pools(survey)
    yield from check_bypass(survey, schedulers)
    yield from check_versions(survey)
    yield from check_limits(survey, schedulers)


def _extent(survey: Survey, answers: Answers) -> str:
    infos = survey.cache.nodes().values()
    nodes, topologies = sum(bool(i.node) for i in infos), sum(bool(i.nrt) for i in infos)
    pods = len(survey.cache.pods())
    extent = f"{counted(nodes, 'node')}, {counted(topologies, 'NRT')} and {counted(pods, 'pod')}"
    asked = sum(not isinstance(each, ClusterError) for each in answers.values())
    return extent + (f"; the settings of {counted(asked, 'kubelet')}" if asked else "")
