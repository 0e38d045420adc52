"""Registers a served flow, and keeps what the operator changed in the UI since the last time."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

Schedule = CronSchedule | IntervalSchedule

#: A fixed start keeps an interval's times the same after a restart.
ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)
# Names the command line's schedule, and begins the version of a deployment.
_SLUG = "command-line"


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
