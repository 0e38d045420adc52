"""Serves one store's flows as deployments, and runs them one at a time."""

import asyncio
import hashlib
import json
import os
import re
import signal
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import DeploymentSchedule, FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed
from prefect.types.entrypoint import EntrypointType

from ..errors import TypicaError
from .describe import describe
from .evaluation import evaluate
from .options import RunOptions
from .upkeep import prune
from .zeroshot import fit

#: A fixed start keeps an interval's times the same after a restart.
ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)
# Names the command line's schedule, and begins the version of a deployment.
_SLUG = "command-line"

Schedule = CronSchedule | IntervalSchedule

_POLL_SECONDS = 2


def read_schedule(cron: str | None, interval: float | None, timezone: str) -> Schedule:
    """Make the schedule that either `cron` or `interval` gives, or raise TypicaError."""
    if (cron is None) == (interval is None):
        raise TypicaError("Give one schedule: either --cron EXPR or --interval SECONDS.")
    try:
        if cron is not None:
            return CronSchedule(cron=cron, timezone=timezone)
        return IntervalSchedule(interval=timedelta(seconds=interval or 0), anchor_date=ANCHOR)
    except ValueError as error:
        raise TypicaError(
            f"{cron or interval!r} in the time zone {timezone!r} is not a schedule: give five cron "
            'fields such as "0 2 * * *", and a zone such as Europe/Paris.'
        ) from error


async def serve_flows(
    options: RunOptions, schedule: Schedule, own_server: bool, tell: Callable[[str], None]
) -> None:
    """Register the four flows for one store, and run them as they fall due, until interrupted.

    Parameters
    ----------
    options : RunOptions
        The options of each scheduled run.
    schedule : CronSchedule or IntervalSchedule
        When `describe` runs.
    own_server : bool
        Whether the Prefect server was started for this call, so that no run can be in progress.
    tell : callable
        Prints a line for the operator.
    """
    store = options.store
    short = re.sub(r"\W+", "-", store.rpartition("/")[2])
    name = f"{short}-{hashlib.sha256(store.encode()).hexdigest()[:6]}"
    on_cluster = {"store": store, "scheduler": options.scheduler}
    flows: list[tuple[Flow[..., Any], dict[str, Any]]] = [
        (describe, vars(options)),
        (fit, on_cluster),
        (evaluate, on_cluster),
        (prune, {"store": store}),
    ]
    # Each run is a process of its own. Its logs go to the UI, and `tell` says how it ended.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    runner = Runner(
        name, query_seconds=_POLL_SECONDS, prefetch_seconds=0, limit=1, pause_on_shutdown=False
    )
    deployments = []
    for flow, given in flows:
        deployment = ServedDeployment.of(flow, name, given, schedule if flow is describe else None)
        deployments.append(await runner.aadd_deployment(deployment))
    async with get_client() as client:
        if own_server:  # It stopped together with the last `serve`, so nothing can be running.
            for run in await _runs(client, deployments, "RUNNING", "PENDING", "CANCELLING"):
                crashed = Crashed(message="typica serve was stopped.")
                await client.set_flow_run_state(run.id, crashed, force=True)
        await _skip_missed_runs(client, deployments)
        tell(f"Serving {', '.join(flow.name for flow, _ in flows)} as {name}. Ctrl-C stops.")
        if threading.current_thread() is threading.main_thread():
            # The runner's own way out, which first cancels the run in progress.
            signal.signal(signal.SIGINT, runner.handle_sigterm)
        watching = asyncio.create_task(_watch(client, deployments, tell))
        try:
            await runner.start()
        finally:
            watching.cancel()


async def _watch(
    client: PrefectClient, deployments: list[UUID], tell: Callable[[str], None]
) -> None:
    since, told = datetime.now(UTC), set()
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await _skip_missed_runs(client, deployments)
            ended = await _runs(client, deployments, "COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        except httpx.HTTPError:
            continue  # The runner reports an API that stays away.
        for run in (run for run in ended if run.start_time):
            if run.end_time and run.end_time > since and run.id not in told and run.state:
                why = "" if run.state.is_completed() else f": {run.state.message}"
                tell(f"{run.end_time:%Y-%m-%d %H:%M:%S} UTC {run.name}: {run.state.name}{why}")
        told = {run.id for run in ended}


async def _skip_missed_runs(client: PrefectClient, deployments: list[UUID]) -> None:
    """One run of each schedule catches up with all that fell due while busy or stopped."""
    schedules = set()
    for run in await _runs(client, deployments, "SCHEDULED", due=True):
        if run.auto_scheduled and run.created_by:
            if run.created_by.id in schedules:
                covered = Cancelled(message="A later run covers this one.")
                await client.set_flow_run_state(run.id, covered)
            schedules.add(run.created_by.id)


async def _runs(
    client: PrefectClient, deployments: list[UUID], *states: str, due: bool = False
) -> list[FlowRun]:
    """The latest first."""
    wanted: dict[str, Any] = {"state": {"type": {"any_": states}}}
    if due:
        wanted["expected_start_time"] = {"before_": datetime.now(UTC)}
    return await client.read_flow_runs(
        deployment_filter=DeploymentFilter.model_validate({"id": {"any_": deployments}}),
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        limit=100,
    )


class ServedDeployment(RunnerDeployment):
    """A deployment that updates only what the command line gives.

    Prefect's own would also reset the schedules, tags, description, limit and pause.

    Attributes
    ----------
    options : dict
        The parameters that the command line governs, with None for those that it leaves out.
    own_schedule : CronSchedule, IntervalSchedule or None
        The command line's schedule.
    """

    options: dict[str, Any] = {}  # noqa: RUF012
    own_schedule: Schedule | None = None

    @classmethod
    def of(
        cls, flow: Flow[..., Any], name: str, options: dict[str, Any], schedule: Schedule | None
    ) -> RunnerDeployment:
        """Describe a deployment, without calling the API.

        Parameters
        ----------
        flow : Flow
            What it runs.
        name : str
            Its name, which is the same at every start.
        options, schedule
            See the attributes.

        Returns
        -------
        RunnerDeployment
            To be added to a runner.
        """
        digest = hashlib.sha256(json.dumps(options, sort_keys=True, default=str).encode())
        deployment = cls.from_flow(
            flow,
            name,
            parameters={key: value for key, value in options.items() if value is not None},
            version=f"{_SLUG}-{digest.hexdigest()[:12]}",
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        return deployment.model_copy(update={"options": options, "own_schedule": schedule})

    async def aapply(self, *args: Any, **kwargs: Any) -> UUID:
        """Create or update the deployment, and return its id. The runner calls this."""
        async with get_client() as client:
            try:
                found = await client.read_deployment_by_name(self.full_name)
            except ObjectNotFound:
                found = await client.read_deployment(await super().aapply(*args, **kwargs))
            if self.own_schedule:
                await _set_schedule(client, found, self.own_schedule)
            schema = self._parameter_openapi_schema
            parameters = {k: v for k, v in found.parameters.items() if k in schema.properties}
            if found.version != self.version:  # Edits in the UI hold until the options change.
                parameters = {k: v for k, v in parameters.items() if k not in self.options}
            update = DeploymentUpdate(
                version=self.version,
                entrypoint=self.entrypoint,
                parameters=self.parameters | parameters,
                parameter_openapi_schema=schema.model_dump(exclude_unset=True),
            )
            await client.update_deployment(found.id, update)
        return found.id


async def _set_schedule(
    client: PrefectClient, deployment: DeploymentResponse, schedule: Schedule
) -> None:
    if own := _own_schedule(deployment, schedule):
        await client.update_deployment_schedule(
            deployment.id, own.id, schedule=schedule, slug=_SLUG
        )
    else:
        new = DeploymentScheduleCreate(schedule=schedule, active=True, slug=_SLUG)
        await client.create_deployment_schedules(deployment.id, [new])


def _own_schedule(deployment: DeploymentResponse, schedule: Schedule) -> DeploymentSchedule | None:
    """The one with the slug, or else the one that stands for it."""
    plain = [s for s in deployment.schedules if not s.parameters]
    plain.sort(key=lambda s: s.created or ANCHOR)
    candidates = [s for s in deployment.schedules if s.slug == _SLUG]
    candidates += [s for s in plain if s.schedule == schedule]
    if not (deployment.version or "").startswith(_SLUG):
        # Version 0.1.0 replaced all schedules at each start by one with no slug: the oldest.
        candidates += [s for s in plain[:1] if not s.slug and _from_options(s.schedule)]
    return next(iter(candidates), None)


def _from_options(schedule: object) -> bool:
    """Whether --cron or --interval can have made it."""
    if isinstance(schedule, IntervalSchedule):
        return schedule.anchor_date == ANCHOR
    return isinstance(schedule, CronSchedule)
