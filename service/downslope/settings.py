"""Every setting, read from `DOWNSLOPE_*` environment variables."""

import os
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from downslope.errors import InvalidInputError

MIB = 2**20
GIB = 2**30


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DOWNSLOPE_", env_ignore_empty=True, frozen=True)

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
    concurrency: PositiveInt = Field(default_factory=lambda: max(4, os.cpu_count() or 1))
    max_waiting: NonNegativeInt = 64
    max_wait_seconds: PositiveFloat = 15.0
    stall_seconds: PositiveFloat = 30.0
    memory_budget_bytes: PositiveInt = 4 * GIB
    cache_bytes: NonNegativeInt = 512 * MIB

    # Storage.
    data_dir: Path = Field(default_factory=lambda: user_data_path("downslope", appauthor=False))
    storage_quota_bytes: PositiveInt = 20 * GIB

    # Access.
    cors_origins: CommaSeparated = ()


def load_settings() -> Settings:
    """The settings of the environment. A wrong one is named without its value, which may be a secret."""
    try:
        return Settings()
    except ValidationError as error:
        wrong = [f"DOWNSLOPE_{str(item['loc'][0]).upper()}: {item['msg']}." for item in error.errors()]
        raise InvalidInputError(" ".join(wrong)) from None
