"""The sidecar, as typed records: what was done to which scan, with what, and how well it went.

Every field is optional, because each kind of result and each release fills its own. docs/outputs.md
describes them.
"""

from pydantic import JsonValue

from smore_bids._support.record import Record

SIDECAR_FORMAT = 1


class ProfileRecord(Record):
    """The slice profile that was used, and where it came from. Lengths are in mm."""

    shape: str | None = None
    fwhm: float | None = None
    power: float | None = None
    equivalent_gaussian_fwhm: float | None = None
    estimated_gaussian_fwhm: float | None = None
    estimate_note: str | None = None
    nominal_thickness: float | None = None
    thickness_source: str | None = None
    source: str | None = None


class BadSlice(Record):
    index: int
    fault: str


class PacketRecord(Record):
    """One packet's pose against the mean of all, along the input's array axes, in mm and degrees."""

    translation: list[float]
    rotation: list[float]


class Quality(Record):
    """The checks on one result. None means that a check did not apply."""

    non_finite_voxels: int | None = None
    bad_slices: list[BadSlice] = []
    stripe_percent: float | None = None
    packet_shift: float | None = None
    motion_flag: bool | None = None
    packets: list[PacketRecord] = []
    packet_poses_from: str | None = None
    motion_corrected: float | None = None
    reference_coverage: float | None = None
    dropped_slice_gain: float | None = None
    dropped_slice_margin: float | None = None
    dropped_slice_note: str | None = None
    reacquisition_psnr: float | None = None
    motion_defeated: bool | None = None


class CheckpointHashes(Record):
    pretrained: str | None = None
    fine_tuned: str | None = None


class FineTuning(Record):
    """The steps that were taken, those that the weights come from, and their dB on withheld patches."""

    steps: int
    kept_steps: int
    worth: float | None = None


class Device(Record):
    type: str | None = None
    name: str | None = None
    precision: str | None = None
    threads: int | None = None


class GuideRecord(Record):
    """One guide, how it lay against the scan, and what it was worth. Lengths are in mm."""

    name: str | None = None
    sha256: str | None = None
    motion: list[list[float]] | None = None
    rotation_degrees: float | None = None
    displacement: float | None = None
    warp: float | None = None
    agreement: float | None = None
    coverage: float | None = None
    worth: float | None = None
    weight: float | None = None
    checkpoint_sha256: str | None = None
    set_aside: str | None = None


class ScanRecord(Record):
    """What was found in one acquired volume, and what was fitted to it."""

    method: str | None = None
    anisotropy_factor: float | None = None
    thick_axis: int | None = None
    input_shape: list[int] | None = None
    input_voxel_size: list[float] | None = None
    working_pixel_size: float | None = None
    slice_profile: ProfileRecord = ProfileRecord()
    checkpoints: dict[str, CheckpointHashes] = {}
    fine_tuning: FineTuning | None = None
    guides: list[GuideRecord] = []
    quality: Quality = Quality()
    warnings: list[str] = []
    training_curves: dict[str, list[float]] = {}
    timings: dict[str, float] = {}

    @property
    def tuning_curves(self) -> dict[str, list[float]]:
        """The training curves without those of the guides."""
        return {name: curve for name, curve in self.training_curves.items() if not name.startswith("Guide")}


class StackRecord(ScanRecord):
    """One stack of a multi-view volume, and how it lay against the first."""

    name: str | None = None
    rotation_degrees: float | None = None
    displacement: float | None = None
    motion: list[list[float]] | None = None
    agreement: float | None = None
    noise: float | None = None


class AlignmentRecord(Record):
    """How a scan lay against the reference of its space. `motion` leads from that world to the scan's."""

    reference: str | None = None
    motion: list[list[float]] | None = None
    rotation_degrees: float | None = None
    displacement: float | None = None
    agreement: float | None = None


class Origin(Record):
    """All that decides a result. A result is up to date while this stays the same."""

    sources: list[str] = []
    input_sha256: str | list[str] | None = None
    input_sidecars_sha256: str | None = None
    other_inputs: dict[str, str] = {}
    settings: dict[str, JsonValue] = {}
    file_sha256: dict[str, str] = {}
    versions: dict[str, str] = {}
    fingerprint: str | None = None

    @property
    def version(self) -> str | None:
        return self.versions.get("smore-bids")

    @property
    def input_digests(self) -> list[str]:
        return [self.input_sha256] if isinstance(self.input_sha256, str) else self.input_sha256 or []


class Provenance(ScanRecord, Origin):
    """A result's sidecar. Acquisition fields copied from the source, such as EchoTime, are its extra keys."""

    description: str | None = None
    sidecar_format: int | None = None
    resolution: str | None = None
    spatial_reference: str | None = None
    bias_field_corrected: bool | None = None
    bias_field_restored: bool | None = None
    training_rotations: list[float] = []
    training_flips: str | None = None
    inference_rotations: list[float] = []
    inference_flips: list[list[str]] = []
    inference_zooms: list[float] = []
    device: Device = Device()
    second_echo: ScanRecord | None = None
    alignment: AlignmentRecord | None = None
    stacks: list[StackRecord] = []
    input_voxels_sha256: str | None = None
    output_sha256: str | None = None
    companion_sha256: dict[str, str] = {}
    sidecar_sha256: str | None = None

    @property
    def lead(self) -> ScanRecord:
        """The record of the scan that sets the geometry: the first stack, or the only scan."""
        return self.stacks[0] if self.stacks else self

    def copied(self, key: str) -> JsonValue:
        """An acquisition field that was copied from the source."""
        return (self.model_extra or {}).get(key)
