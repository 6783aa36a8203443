"""`REMIT_*` settings. What the environment leaves out comes from the local stack's folder."""

from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    JsonConfigSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from remit.errors import RemitError
from remit_schemas.topics import MAX_INPUT_BYTES, NO_CAP

LOCAL_SETTINGS_FILE = "settings.json"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REMIT_", extra="ignore", env_ignore_empty=True)

    data_dir: Path = Path(".remit")
    cache_dir: Path | None = None
    """Where the local stack keeps its downloads. Without one it uses the user's cache folder."""

    bootstrap_servers: str = ""
    schema_registry_url: str = ""
    database_url: SecretStr = SecretStr("")
    master_key: SecretStr = SecretStr("")
    """32 bytes in base64. It wraps every content key."""
    seal_key: SecretStr = SecretStr("")
    """An Ed25519 private key in base64, which the audit service alone needs."""
    seal_public_keys: str = ""
    """Those that `remit audit verify` trusts, with commas between them."""
    max_retention: float | None = Field(default=None, ge=2)
    """Seconds. It shortens the time for which any topic holds plain content or deleted keys."""
    partitions: int = Field(default=12, ge=1)
    replication: int = Field(default=-1, ge=-1)
    """Copies of each new topic; -1 leaves it to the broker."""

    gateway_url: str = ""
    api_key: SecretStr = SecretStr("")
    """What the client and the command line show to the gateway."""
    local_key: SecretStr = SecretStr("")
    """A key that the gateway accepts as any person with any role. `remit up` alone sets it."""
    oidc_issuer: str = ""
    """Whose tokens the gateway accepts, exactly as their `iss` has it."""
    oidc_audience: str = ""
    oidc_jwks_url: str = ""
    """For an issuer that has no discovery document."""
    oidc_name_claim: str = "sub"
    oidc_roles_claim: str = "roles"
    oidc_scope_claims: dict[str, str] = {}
    """For each name in a scope, the claim that binds a token to one value of it."""
    allowed_origins: str = ""
    """Other sites whose pages may call the gateway, with commas between them."""
    rate_limit: float = Field(default=20_000, gt=0)
    """Requests, messages and goals a second that one replica takes from one credential."""
    max_request_bytes: int = Field(default=MAX_INPUT_BYTES, ge=1024, le=MAX_INPUT_BYTES)

    http_host: str = "127.0.0.1"
    http_port: int = 0
    """Where this process serves health, metrics and, if it has one, its API."""
    grpc_port: int | None = None
    """Where the gateway serves gRPC. Without one it does not."""
    max_sessions: int = Field(default=5000, ge=1)
    """WebSocket connections that one replica of the gateway takes."""
    sessions_per_connection: int = Field(default=10, ge=1)
    """Sessions that one WebSocket may hold."""
    resume_within: float = Field(default=1800, gt=0)
    """Seconds for which a task that a dropped WebSocket paused waits for its client."""
    heartbeat: float = Field(default=30, gt=0)
    """Seconds between the gateway's pings on a WebSocket."""
    speech_url: str = ""
    """The base of an OpenAI-compatible API that turns text into speech."""
    speech_api_key: SecretStr = SecretStr("")
    speech_model: str = "tts-1"
    speech_voice: str = "alloy"
    store_dir: Path | None = None
    """This replica's cache of waiting work. Without one it uses a temporary folder."""
    session_timeout: float = Field(default=10, gt=0)
    """Seconds of silence after which a replica's partitions go to another."""

    tool_concurrency: int = Field(default=256, ge=1)
    model_concurrency: int = Field(default=2048, ge=1)
    max_active_tasks: int = Field(default=4000, ge=1)
    default_model: str = ""
    """For agents that name none."""
    provider_limits: dict[str, dict[str, int]] = {}
    """By provider: `concurrency` and `per_minute`, for each replica."""
    embedding_model: str = ""
    rerank_model: str = ""
    memory_backend: str = "postgres"
    mcp_health_interval: float = Field(default=15, gt=0)
    local_base_url: str = ""
    local_api_key: SecretStr = SecretStr("")

    webhook_url: SecretStr = SecretStr("")
    """Where the approvals service announces requests."""
    webhook_secret: SecretStr = SecretStr("")

    slo_window: float = Field(default=300, ge=1)
    """Seconds that one row of `remit.audit.slo` covers."""
    slo_target: float = Field(default=0.99, gt=0, lt=1)
    """The share of tasks that should not fail."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        given = env_settings() | init_settings()
        # The local stack's secrets must never be shown to another stack's addresses.
        if given.keys() & {"gateway_url", "bootstrap_servers"}:
            return init_settings, env_settings
        folder = Path(given.get("data_dir", ".remit"))
        local = JsonConfigSettingsSource(settings_cls, json_file=folder / LOCAL_SETTINGS_FILE)
        return init_settings, env_settings, local

    @classmethod
    def load(cls, **given: Any) -> "Settings":
        try:
            return cls(**given)
        except ValidationError as error:
            problems = (f"REMIT_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            raise RemitError(f"Correct these settings. {'; '.join(problems)}") from None
        except ValueError as error:
            raise RemitError(
                f"{LOCAL_SETTINGS_FILE} in the local stack's folder is not valid JSON ({error}). "
                "Mend it or restore it from a backup: it holds the master key."
            ) from None

    @property
    def retention_cap_ms(self) -> int:
        """Half is left to Kafka, which lets go of whole segments only."""
        return int(self.max_retention * 500) if self.max_retention else NO_CAP

    def require(self, name: str) -> str:
        """The setting's value, which this process cannot do without."""
        value = getattr(self, name)
        text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        if not text:
            raise RemitError(
                f"REMIT_{name.upper()} is not set, and no local stack has run in "
                f"{self.data_dir}. Set it, start a stack with `remit up APP`, or point "
                "REMIT_DATA_DIR at the folder of one."
            )
        return text
