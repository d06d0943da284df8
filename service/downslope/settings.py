"""Every setting, read from `DOWNSLOPE_*` environment variables."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)

from downslope.errors import InvalidInputError
from downslope.threads import usable_cores

MIB = 2**20
GIB = 2**30
PATH_PREFIX = r"(/[A-Za-z0-9_.~@+-]+)*/?"
"""The form of a proxy's sub-path. It goes into links and pages, so nothing in it needs escaping."""


def _split(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _split_keys(value: object) -> object:
    if isinstance(value, str) and not _split(value):  # It would otherwise leave the service open.
        raise ValueError("give at least one key, or unset it")
    return _split(value)


def _check_database_url(url: SecretStr) -> SecretStr:
    form = r"postgres(ql)?(\+\w+)?://([^/@]*@)?(\[[^]]+]|[^/@:]*)(:\d+)?/[^/@?]+(\?.*)?"
    if not re.fullmatch(form, url.get_secret_value()):
        raise ValueError(
            "give postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with the password percent-encoded"
        )
    return url


def _check_root_path(path: str) -> str:
    if not re.fullmatch(PATH_PREFIX, path):
        raise ValueError("give a path such as /downslope, of letters, digits and _ . ~ @ + -")
    return path


CommaSeparated = Annotated[tuple[str, ...], BeforeValidator(_split)]
Period = Annotated[float, Field(ge=0, le=1e9)]


class Settings(BaseModel):
    """The settings that docs/deployment.md lists. A keyword overrides the environment."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _with_environment(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add the environment's values to the given ones.

        pydantic-settings would do this, but importing it takes a fifth of a one-fit script's time.
        """
        variables = {name.upper(): value for name, value in os.environ.items()}
        found = {name: variables.get(f"DOWNSLOPE_{name.upper()}") for name in cls.model_fields}
        return {name: value for name, value in found.items() if value} | given

    # What one request may ask for.
    max_body_bytes: PositiveInt = 64 * MIB
    max_upload_bytes: PositiveInt = GIB
    max_cells: PositiveInt = 200_000_000
    max_columns: PositiveInt = 2_000
    max_response_numbers: PositiveInt = 5_000_000
    max_runs: PositiveInt = 256
    max_direct_work: PositiveFloat = 5e10
    time_limit: PositiveFloat = 10.0
    job_time_limit: PositiveFloat = 3600.0

    # What all requests share.
    concurrency: PositiveInt = Field(default_factory=lambda: max(4, usable_cores()))
    max_wait_seconds: PositiveFloat = 15.0
    stall_seconds: PositiveFloat = 30.0
    memory_budget_bytes: PositiveInt = 4 * GIB
    cache_bytes: NonNegativeInt = 512 * MIB
    compiled: bool = True

    # Storage.
    data_dir: Path = Field(default_factory=lambda: user_data_path("downslope", appauthor=False))
    storage_quota_bytes: PositiveInt = 20 * GIB

    # Jobs.
    database_url: Annotated[SecretStr, AfterValidator(_check_database_url)] | None = None
    embedded_worker: bool = True
    job_concurrency: PositiveInt = Field(default_factory=usable_cores)
    max_queued_jobs: PositiveInt = 1000
    max_job_watchers: NonNegativeInt = 128
    job_attempts: PositiveInt = 5
    job_checkpoint_seconds: PositiveFloat = 2.0
    job_lease_seconds: Annotated[Period, Field(ge=1)] = 30.0
    job_retention_seconds: Annotated[Period, Field(ge=1)] | None = None
    drain_seconds: Period = 8.0

    # Access.
    api_keys: Annotated[tuple[SecretStr, ...], BeforeValidator(_split_keys)] = ()
    cors_origins: CommaSeparated = ()
    root_path: Annotated[str, AfterValidator(_check_root_path)] = ""

    @property
    def has_several_keys(self) -> bool:
        """Return whether each API key must leave room for others."""
        return len(self.api_keys) > 1


def load_settings() -> Settings:
    """Return the environment's settings. An error leaves the value out, as it may be a secret."""
    try:
        return Settings()
    except ValidationError as error:
        sentences = []
        for fault in error.errors():
            name = str(fault["loc"][0]).upper()
            sentences.append(f"DOWNSLOPE_{name}: {fault['msg'].removeprefix('Value error, ')}.")
        raise InvalidInputError(" ".join(sentences)) from None
