"""A Hugging Face model, by name or folder, as a function from texts or images to vectors."""

from collections.abc import Callable
from typing import Any

from otshift.data.values import IMAGES, TEXT
from otshift.errors import missing_extra, option


def pretrained(name: str, kind: str) -> Callable[[list[Any]], Any]:
    """No code from the model's repository is run, and weights are never unpickled."""
    if kind not in (TEXT, IMAGES):
        raise ValueError(
            f"{option('embed', name)} takes text or images, but the features are {kind}."
        )
    try:
        return _for_text(name) if kind == TEXT else _for_images(name)
    except ModuleNotFoundError as error:
        raise missing_extra("embed", "Embedding with a model's name") from error
    except (OSError, ValueError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ValueError(f"{option('embed', name)} did not load for {kind}: {cause}") from error


def _for_text(name: str) -> Callable[[list[Any]], Any]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        name, trust_remote_code=False, model_kwargs={"use_safetensors": True}
    )
    return lambda texts: model.encode(texts, batch_size=len(texts), show_progress_bar=False)


def _for_images(name: str) -> Callable[[list[Any]], Any]:
    import torch
    from transformers import AutoImageProcessor, AutoModel, logging

    from otshift.data.sources.images import in_colour

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would warn that the classifier's weights are not used.
    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
    model.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    random_weights = sorted(report["missing_keys"])
    if needed := [weight for weight in random_weights if "pooler" not in weight]:
        raise ValueError(f"it lacks weights, such as {needed[0]!r}.")
    pooled = not random_weights

    @torch.no_grad()
    def vectors(images: list[Any]) -> Any:
        pixels = processor(list(map(in_colour, images)), return_tensors="pt")["pixel_values"]
        pixels = pixels.to(model.device, model.dtype)
        if hasattr(model, "get_image_features"):
            return model.get_image_features(pixel_values=pixels)
        output = model(pixel_values=pixels)
        if pooled and output.get("pooler_output") is not None:
            return output.pooler_output
        return output.last_hidden_state[:, 0]

    return vectors
