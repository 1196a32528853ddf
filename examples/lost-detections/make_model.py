"""Writes a TorchScript detector, as it was exported and with its outputs padded. Needs PyTorch."""

import torch


class Detector(torch.nn.Module):
    """It finds the five brightest cells of each image. Its outputs lead with the detections."""

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        cells = torch.nn.functional.avg_pool2d(image.float().mean(1, keepdim=True), 64).flatten(1)
        scores, places = cells.topk(5)
        left, top = (places % 8 * 64).float(), (places // 8 * 64).float()
        boxes = torch.stack([left, top, left + 64, top + 64], -1)
        return boxes.flatten(0, 1), (places % 3).flatten(), (scores / 255).flatten()


class Padded(torch.nn.Module):
    """The same, with a row for each image."""

    def __init__(self) -> None:
        super().__init__()
        self.detector = Detector()

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        boxes, labels, scores = self.detector(image)
        return boxes.reshape(-1, 5, 4), labels.reshape(-1, 5), scores.reshape(-1, 5)


torch.jit.script(Detector()).save("detector.pt")
torch.jit.script(Padded()).save("padded.pt")
