"""Work out how a Hugging Face model is served, from its listing and its settings alone. No I/O."""

from dataclasses import dataclass

from modelpact.api.deployment import Model, Task
from modelpact.api.schema import Json
from modelpact.contract.signature import Signature
from modelpact.formats.base import layout_error
from modelpact.formats.huggingface import files, tasks, tensors
from modelpact.formats.huggingface.repository import CONFIG, MODULES, PROCESSOR_CONFIGS, Module, Repository
from modelpact.formats.huggingface.trust import check_code

# Both ends of each range were tried. See tests/public/test_huggingface_releases.py before you move one.
TORCH, TORCHVISION = "torch>=2.9,<2.15", "torchvision>=0.24,<0.30"
TRANSFORMERS = "transformers>=4.57.1,<5.28"
SENTENCE_TRANSFORMERS = "sentence-transformers>=5.1,<6.4"
TIMM = "timm>=1.0.20,<1.1"

_WITH_WEIGHTS = ("Transformer", "StaticEmbedding", "Dense", "LayerNorm", "WeightedLayerPooling")
_SERVED_MODULES = (*_WITH_WEIGHTS, "Pooling", "Normalize", "Dropout", "LogitScore")


@dataclass(frozen=True)
class Description:
    """What a model is served as, from which files, and with which libraries."""

    task: Task
    signature: Signature
    # The transformer's config.json.
    config: Json
    files: tuple[str, ...]
    requirements: tuple[str, ...]
    # The number of classes, if the checkpoint must hold a head for them.
    classes: int | None


def describe(repository: Repository, asked: Model) -> Description:
    """Describe a model, as the resource asks for it. Raises ViolationError if it cannot be served."""
    files.reject_adapter(repository, "")
    task, trusted = asked.task or tasks.tell_task(repository), bool(asked.trust_remote_code)
    modules = repository.modules() if tasks.library_task(repository) is task else []
    _reject_unserved_modules(modules)
    check_code(repository, modules, trusted=trusted)

    home = modules[0].folder if modules else ""
    config = repository.settings(home, CONFIG)
    _reject_quantised(config)
    # A cross-encoder's further modules take the place of a head.
    has_head = task is not Task.EMBEDDING and not modules[1:]
    if has_head:
        tasks.require_head(task, config)

    folders = dict.fromkeys(
        [home, *(module.folder for module in modules if _has_weights(repository, module))]
    )
    weights = [path for folder in folders for path in files.weight_files(repository, folder, trusted=trusted)]
    if task is Task.IMAGE_CLASSIFICATION:
        _require_image_processor(repository, config)
    else:
        files.require_vocabulary(repository, home)
    others = files.supporting_files(repository, ["", *(module.folder for module in modules)], trusted=trusted)
    paths = sorted({*weights, *others} - (set() if modules else {MODULES}))

    signature = Signature(tensors.inputs_of(task), (tensors.output_of(task, repository, config, modules),))
    classes = tensors.count_classes(config) if has_head else None
    return Description(task, signature, config, tuple(paths), _requirements(task, config, paths), classes)


def _has_weights(repository: Repository, module: Module) -> bool:
    if module.name:
        return module.name in _WITH_WEIGHTS
    return any(name.endswith((".safetensors", ".bin")) for name in repository.names_in(module.folder))


def _reject_unserved_modules(modules: list[Module]) -> None:
    for module in modules:
        if module.name and module.name not in _SERVED_MODULES:
            raise layout_error(
                f"{MODULES} lists {module.type[:128]}, and the modules that are served are "
                f"{', '.join(_SERVED_MODULES)}",
                "serve it from a model.py, with sentence-transformers in spec.model.requirements",
            )


def _reject_quantised(config: Json) -> None:
    if settings := config.get("quantization_config") or config.get("quantization"):
        method = settings.get("quant_method") if isinstance(settings, dict) else None
        raise layout_error(
            f"{CONFIG} says that the weights are quantised{f' with {str(method)[:64]}' if method else ''}, "
            "and only weights in floating point are served",
            "use the model that they were made from, or a quantised export to ONNX",
        )


def _require_image_processor(repository: Repository, config: Json) -> None:
    if not ("pretrained_cfg" in config or any(name in repository for name in PROCESSOR_CONFIGS)):
        raise layout_error(
            f"there is no {PROCESSOR_CONFIGS[0]}, which says how an image is resized and scaled",
            "save it into the model's folder with image_processor.save_pretrained()",
        )


def _requirements(task: Task, config: Json, paths: list[str]) -> tuple[str, ...]:
    needed = [TORCH] if tasks.is_timm(config) else [TORCH, TRANSFORMERS]
    if task is Task.IMAGE_CLASSIFICATION:
        needed += [TORCHVISION, "pillow>=11.3", *[TIMM] * ("pretrained_cfg" in config)]
    elif task is not Task.TEXT_CLASSIFICATION:
        needed.append(SENTENCE_TRANSFORMERS)
    if any(path.endswith((".model", ".spm")) for path in paths):
        needed += ["sentencepiece>=0.2", "protobuf"]
    return tuple(needed)
