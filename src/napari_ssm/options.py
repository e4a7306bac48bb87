"""Every option, declared once. Flags, forms, tooltips and saved provenance come from these."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import SsmError

AnyOptions = TypeVar("AnyOptions", bound="Options")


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

    def part(self, kind: type[AnyOptions]) -> AnyOptions:
        """Those of these options that another class declares."""
        return kind(**{name: getattr(self, name) for name in kind.model_fields})


Pose = Literal["rigid", "similarity", "affine"]
Registration = Literal[
    "nonrigid", "icp", "softassign", "landmarks", "classifier", "deformable", "atlas", "spharm",
    "given",
]  # fmt: skip
MatchName = Literal["mahalanobis", "edge", "knn", "adaboost", "objective"]


class PoseOptions(Options):
    pose: Pose = Field(default="similarity", description="What is taken out to align the cases.")


class CorrespondOptions(PoseOptions):
    """How shapes are given one topology."""

    method: Literal[Registration, "detcov", "mdl", "arclength"] = Field(
        default="nonrigid",
        description="nonrigid deforms a template onto each shape, and suits most cohorts. mdl then "
        "slides its points to make the model simpler. given keeps meshes that already correspond.",
    )
    vertices: int = Field(
        default=0,
        ge=0,
        le=20_000,
        description="Roughly how many vertices a structure gets; 0 chooses by its area.",
    )
    mirror: bool = Field(
        default=False,
        description="Pool left and right: twin structures share a template, and cases that are "
        "mirror images of the rest are used too.",
    )
    slide_from: Registration = Field(
        default="nonrigid", description="The method whose points detcov and mdl start from."
    )
    examples: str = Field(
        default="",
        description="The output folder of an earlier correspond, for classifier to learn from. "
        "Without it, classifier learns from the cases that nonrigid fits best.",
    )

    def model_post_init(self, _: Any) -> None:
        slides = self.method in ("detcov", "mdl")
        if self.slide_from != "nonrigid" and not slides:
            raise SsmError("The option slide_from belongs to the methods detcov and mdl.")
        if self.examples and "classifier" not in (self.method, self.slide_from):
            raise SsmError("The option examples belongs to the method classifier.")


class ShapeOptions(PoseOptions):
    """How corresponded shapes become a model."""

    variance: float = Field(
        default=0.95, gt=0, le=1, description="Share of the shape variance that the modes keep."
    )
    keep_size: bool = Field(
        default=False, description="Model each shape's size too. A rigid pose always does."
    )
    decomposition: Literal["pca", "robust", "orthomax", "sparse", "ica", "kernel", "geodesic"] = (
        Field(
            default="pca",
            description="How the modes are found. kernel and geodesic are for exploring and "
            "scoring shapes, not for fitting scans.",
        )
    )
    limit: Literal["box", "ellipsoid", "mixture", "tables", "soft"] = Field(
        default="box",
        description="Which shapes are plausible. box is 3 SD on each mode; mixture and tables bar "
        "gaps in the cohort; soft only draws shapes towards the mean.",
    )


class ModelOptions(ShapeOptions, CorrespondOptions):
    """How a cohort's shapes become a model."""


class SearchOptions(Options):
    """How a search turns its matches into surfaces."""

    update: Literal["linear", "alternating", "marquardt"] = Field(
        default="linear",
        description="linear finds an affine pose and the shape in one solve. The others find a "
        "similarity pose: by closed forms in turn, or jointly by Levenberg-Marquardt.",
    )
    modes_only: bool = Field(
        default=False,
        description="Allow only the pose and the learned modes, without smooth extra bending.",
    )
    unweighted: bool = Field(
        default=False, description="Trust all matches alike, whatever their uncertainty."
    )
    robust: bool = Field(default=False, description="Reject matches that disagree with the rest.")
    stop: Literal["count", "mean", "largest"] = Field(
        default="count",
        description="End each scale after a set count of iterations, or once the mean or the "
        "largest movement is under the tolerance.",
    )
    tolerance: float = Field(
        default=0.1, gt=0, le=1, description="The movement, in voxels, that ends a scale."
    )


class TrainOptions(SearchOptions, ModelOptions):
    """How a model is trained."""

    appearance: Literal["learned", MatchName, "aam"] = Field(
        default="learned",
        description="learned: a small network, which needs the train extra. aam: an active "
        "appearance model. The rest are classic match functions, quicker to train than the "
        "network and less accurate.",
    )
    sampling: Literal["profile", "patch"] = Field(
        default="profile",
        description="What a match function sees: a line along the normal, or a grid patch that "
        "is also searched sideways.",
    )
    features: Literal["intensity", "derivative", "haar", "gabor", "steerable"] = Field(
        default="intensity", description="How those samples are described to a match function."
    )
    clusters: int = Field(
        default=0,
        ge=0,
        description="How many clusters of similar vertices share a match function, in each "
        "structure; 0 gives each vertex its own.",
    )
    refine: bool = Field(
        default=False, description="End each fit with an active appearance model's search."
    )
    steps: int = Field(
        default=0,
        ge=0,
        description="The network's steps, three to ten a second; 0 takes 3000, or 800 when "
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
