"""Fits a curve by gradient descent, with nothing but the standard library.

    jgm run --name demo -- python3 examples/demo.py [--seconds 20] [--fail]

It shows each thing that a program can tell jgm: stages, progress, values,
events, log records and, with --fail, the exception that ends it.
"""

import argparse
import logging
import math
import random
import time

import jobgpumonitor

EPOCHS = 40
Sample = tuple[list[float], float]


def samples(count: int) -> list[Sample]:
    """Return noisy points of a wave, each as its cosine features and its height."""
    xs = [random.random() for _ in range(count)]
    return [
        ([math.cos(k * math.pi * x) for k in range(8)], math.sin(7 * x) + random.gauss(0, 0.1))
        for x in xs
    ]


def error(weights: list[float], sample: Sample) -> float:
    features, height = sample
    return sum(w * f for w, f in zip(weights, features)) - height


def loss(weights: list[float], data: list[Sample]) -> float:
    return sum(error(weights, sample) ** 2 for sample in data) / len(data)


def descend(weights: list[float], data: list[Sample], rate: float) -> list[float]:
    errors = [error(weights, sample) for sample in data]
    return [
        w - rate * sum(e * features[k] for e, (features, _) in zip(errors, data)) / len(data)
        for k, w in enumerate(weights)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a curve, and report on it.")
    parser.add_argument("--seconds", type=float, default=20, help="how long to train")
    parser.add_argument("--fail", action="store_true", help="die of an exception on the way")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    random.seed(1)

    with jobgpumonitor.stage("prepare"):
        train, test = samples(5000), samples(1000)
        print(f"{len(train)} samples to train on, {len(test)} to test on")

    weights, rate = [0.0] * 8, 0.2
    with jobgpumonitor.stage("train", epochs=EPOCHS):
        start = time.monotonic()
        for epoch in range(1, EPOCHS + 1):
            weights = descend(weights, train, rate)
            if epoch == EPOCHS // 2:
                rate /= 2
                logging.warning("the loss is levelling off; halving the rate to %g", rate)
                jobgpumonitor.emit("checkpoint", epoch=epoch)
                if options.fail:
                    raise FloatingPointError(f"the gradient overflowed in epoch {epoch}")
            now = loss(weights, train)
            jobgpumonitor.log(loss=now, rate=rate, step=epoch)
            jobgpumonitor.emit("progress", name="train", n=epoch, total=EPOCHS, unit="epoch")
            if epoch % 5 == 0:
                print(f"epoch {epoch}: loss {now:.4f}")
            time.sleep(max(0, start + options.seconds * epoch / EPOCHS - time.monotonic()))

    with jobgpumonitor.stage("evaluate"):
        final = loss(weights, test)
        jobgpumonitor.log(test_loss=final, step=EPOCHS)
        print(f"test loss {final:.4f}")


if __name__ == "__main__":
    main()
