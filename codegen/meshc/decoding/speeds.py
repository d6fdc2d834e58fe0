"""A decoder's estimated speeds: the device's time for its calls, and the host's part of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from meshc_dialects.meshc import Timing


@dataclass(frozen=True)
class DeviceTime:
    """The estimate for some calls, with its likely range."""

    device_ns: float = 0.0
    device_ns_range: tuple[float, float] = (0.0, 0.0)
    ops: int = 0

    def plus(self, call: Mapping[str, Any]) -> Self:
        """With one more call, given its statistics."""
        low, high = call.get("device_ns_range", [call["device_ns"]] * 2)
        return type(self)(
            device_ns=self.device_ns + call["device_ns"],
            device_ns_range=(self.device_ns_range[0] + low, self.device_ns_range[1] + high),
            ops=self.ops + len(call["ops"]),
        )


def first_token_ns(timing: Timing, prompt: DeviceTime) -> tuple[float, float, float]:
    """The estimate and its range. A prompt is not traced, so the host dispatches each op."""
    return _with_host(timing, prompt, prompt.ops * timing.dispatch_ns + timing.token_ns)


def step_ns(timing: Timing, step: DeviceTime) -> tuple[float, float, float]:
    """The estimate and its range, for a step that the host replays from a trace."""
    return _with_host(timing, step, timing.token_ns)


def with_speeds(
    call: Mapping[str, Any], timing: Timing, prompt: DeviceTime, step: DeviceTime | None
) -> dict[str, Any]:
    """Adds a decoder's estimates to the statistics of one call."""
    first, low, high = first_token_ns(timing, prompt)
    speeds: dict[str, Any] = {"first_token_ns": first, "first_token_ns_range": [low, high]}
    if step:
        ns, low, high = step_ns(timing, step)
        speeds["tokens_per_s_per_user"] = 1e9 / ns
        speeds["tokens_per_s_per_user_range"] = [1e9 / high, 1e9 / low]
    if "device_ns_range" not in call:
        speeds = {key: value for key, value in speeds.items() if not key.endswith("_range")}
    return {**call, **speeds, "estimated": [*call["estimated"], *speeds]}


def _with_host(timing: Timing, time: DeviceTime, host_ns: float) -> tuple[float, float, float]:
    (low, high), factor = time.device_ns_range, 1 + timing.errors.host
    return time.device_ns + host_ns, low + host_ns / factor, high + host_ns * factor
