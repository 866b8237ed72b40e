"""Finds and opens sound cards. PortAudio is loaded only here, and only when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from deixis.errors import BadInputError, UnavailableError, first_line

SampleFormat = Literal["int16", "int24", "float32"]
# Takes interleaved bytes, the card's capture time in seconds, and whether samples were lost.
OnBlock = Callable[[bytes, float, bool], None]


class Input(Protocol):
    def close(self) -> None: ...


class SoundCard(Protocol):
    @property
    def rate_hz(self) -> int: ...
    @property
    def channels(self) -> int: ...
    @property
    def sample_format(self) -> SampleFormat: ...

    def open(self, on_block: OnBlock) -> Input:
        """Start calling back. Raises UnavailableError while the card is away."""


@dataclass(frozen=True)
class InputDevice:
    index: int
    name: str
    host_api: str
    channels: int
    default_rate_hz: int


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise UnavailableError(
            "PortAudio is not installed. On Debian or Ubuntu: apt install libportaudio2."
        ) from error
    return sounddevice


def _describe(info: dict[str, Any]) -> InputDevice:
    host_api = _sounddevice().query_hostapis(info["hostapi"])["name"]
    channels, rate_hz = info["max_input_channels"], round(info["default_samplerate"])
    return InputDevice(info["index"], info["name"], host_api, channels, rate_hz)


def _host_api(wanted: str) -> dict[str, Any]:
    """Find a host API by a word of its name, such as WASAPI for Windows WASAPI."""
    offered = list(_sounddevice().query_hostapis())
    found: list[dict[str, Any]] = [a for a in offered if wanted.lower() in a["name"].lower()]
    if len(found) != 1:
        names = ", ".join(api["name"] for api in offered)
        raise BadInputError(f"--host-api {wanted!r} must name one of these: {names}.")
    return found[0]


def list_inputs(host_api: str | None = None) -> list[InputDevice]:
    devices = _sounddevice().query_devices()
    inputs = [_describe(info) for info in devices if info["max_input_channels"]]
    offered = _host_api(host_api)["devices"] if host_api else range(len(devices))
    return [device for device in inputs if device.index in offered]


def find_input(wanted: str | None, host_api: str | None = None) -> InputDevice:
    """Find an input by its index, or by words of its name and host API, or take the default."""
    if host_api:
        return _find_within(wanted, host_api)
    sounddevice = _sounddevice()
    if not list_inputs():
        raise UnavailableError("There is no sound input. Check that the sound card is plugged in.")
    try:
        query = int(wanted) if wanted and wanted.isdecimal() else wanted
        return _describe(sounddevice.query_devices(query, "input"))
    except (ValueError, sounddevice.PortAudioError) as error:
        raise BadInputError(
            f"Cannot tell which input {f'{wanted!r} means' if wanted else 'is the default'}: "
            f"{' '.join(str(error).split())}. See `deixis agent audio --list`."
        ) from error


def _find_within(wanted: str | None, host_api: str) -> InputDevice:
    """Find an input within one host API, since Windows lists each card once for every host API."""
    inputs = list_inputs(host_api)
    query = (wanted or str(_host_api(host_api)["default_input_device"])).lower()
    found = [each for each in inputs if query in (str(each.index), each.name.lower())]
    if not found and not query.isdecimal():
        found = [each for each in inputs if all(w in each.name.lower() for w in query.split())]
    if len(found) != 1:
        names = "; ".join(f"{each.index} {each.name}" for each in found or inputs) or "none"
        raise BadInputError(
            f"Cannot tell which input of {host_api} is meant. Give --device one of these: {names}."
        )
    return found[0]


class PortAudioCard:
    def __init__(
        self, device: InputDevice, rate_hz: int, channels: int, sample_format: SampleFormat
    ) -> None:
        self.rate_hz = rate_hz
        self.channels = channels
        self.sample_format = sample_format
        self._device = device
        self._stream: Any = None
        self._opened_before = False
        sounddevice = _sounddevice()
        try:
            sounddevice.check_input_settings(
                device.index, channels, sample_format, samplerate=rate_hz
            )
        except sounddevice.PortAudioError as error:
            raise BadInputError(
                f"{device.name} cannot record {channels} channels of {sample_format} at {rate_hz} "
                f"Hz ({first_line(error)}). It has {device.channels} inputs and prefers "
                f"{device.default_rate_hz} Hz; it may also be in use by another program."
            ) from error

    def open(self, on_block: OnBlock) -> Input:
        sounddevice = _sounddevice()

        def callback(data: Any, _count: int, times: Any, status: Any) -> None:
            on_block(bytes(data), times.inputBufferAdcTime, status.input_overflow)

        try:
            index = self._find_again() if self._opened_before else self._device.index
            self._opened_before = True
            self._stream = sounddevice.RawInputStream(
                device=index,
                samplerate=self.rate_hz,
                channels=self.channels,
                dtype=self.sample_format,
                # Python gets to the callback late now and then; a deep buffer absorbs that.
                latency=0.2,
                blocksize=self.rate_hz // 50,
                dither_off=True,
                callback=callback,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            if self._stream is not None:
                self._stream.close()
            raise UnavailableError(
                f"Cannot open {self._device.name} ({first_line(error)})."
            ) from error
        stream: Input = self._stream
        return stream

    def _find_again(self) -> int:
        """PortAudio lists devices only as it starts, and a replugged card gets a new index."""
        if self._stream is None or self._stream.closed:
            sounddevice = _sounddevice()
            sounddevice._terminate()
            sounddevice._initialize()
        for device in list_inputs():
            if (device.name, device.host_api) == (self._device.name, self._device.host_api):
                return device.index
        raise UnavailableError(f"{self._device.name} is not connected.")
