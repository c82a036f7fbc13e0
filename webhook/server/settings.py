"""The settings of `podkeel serve`, checked against each other."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from webhook.schema import Duration, ObjectName


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    policies: Path | None
    host: str | None
    port: int = Field(ge=0, le=65535)
    metrics_port: int = Field(ge=0, le=65535)
    kubeconfig: Path | None
    audit_only: bool
    own_namespace: ObjectName | None
    drain_seconds: int | None = Field(ge=0)
    cert_dir: Path | None
    client_ca: Path | None
    cert_secret: ObjectName | None
    service: ObjectName
    webhook_configuration: ObjectName
    cert_lifetime: Duration
    ca_lifetime: Duration

    @model_validator(mode="after")
    def _check_certificates(self) -> Self:
        if self.cert_dir and self.cert_secret:
            raise ValueError("give --cert-dir or --cert-secret, not both")
        if self.ca_lifetime < self.cert_lifetime:
            raise ValueError("--ca-lifetime must not be shorter than --cert-lifetime")
        return self
