"""Every option, declared once. Flags, forms, tooltips and saved provenance come from these."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import SsmError


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise SsmError(
                f"Option {first['loc'][0]}={first['input']!r}: {first['msg']}."
            ) from error


class CorrespondOptions(Options):
    """How shapes are given one topology."""

    method: Literal["nonrigid", "icp"] = Field(
        default="nonrigid",
        description="nonrigid: deform a template onto each shape. icp: only take closest points.",
    )
    pose: Literal["rigid", "similarity", "affine"] = Field(
        default="similarity", description="What ICP takes out when it aligns the cases."
    )
    vertices: int = Field(
        default=0,
        ge=0,
        le=20_000,
        description="Roughly how many vertices a structure gets; 0 chooses by its area.",
    )


class ShapeOptions(Options):
    """How corresponded shapes become a model."""

    variance: float = Field(
        default=0.95, gt=0, le=1, description="Share of the shape variance that the modes keep."
    )


class TrainOptions(CorrespondOptions, ShapeOptions):
    """How a model is trained."""

    appearance: Literal["learned", "mahalanobis"] = Field(
        default="learned",
        description="learned: a small network, which needs the train extra. mahalanobis: classic "
        "profiles, trained in seconds and less accurate.",
    )
    steps: int = Field(
        default=0,
        ge=0,
        description="The network's training steps, about ten a second; 0 takes 3000, or 800 when "
        "adapting a model.",
    )
    regularisation: Literal["strong", "gentle"] = Field(
        default="strong",
        description="How much the network's patches are warped. gentle suits many structures "
        "whose borders are defined by their place, as in a whole brain.",
    )
    seed: int = Field(default=0, ge=0, description="The same seed gives the same model.")
    fluid: tuple[int, ...] = Field(
        default=(),
        description="Label values of fluid spaces, such as ventricles, to swell as ageing does.",
    )
    either_side: bool = Field(
        default=False,
        description="Also find the anatomy mirrored, as in crops of either hemisphere.",
    )
    protocol: str = Field(default="", description="The labelling protocol, shown with results.")
    credit: str = Field(default="", description="Who made the training data, shown with results.")
    licence: str = Field(default="", description="The model's terms of use, shown with results.")
