"""Writes OpenPCDet's SECOND, PointPillars or CenterPoint as one ONNX file, from points to boxes. It needs no data set.

Run it in the checkout's `tools`, under `python -m lanewise.torch`. docs/onnx.md has the whole command.
"""

import argparse
from typing import Any

import numpy as np
from pcdet.config import cfg, cfg_from_yaml_file
from pcdet.datasets import DatasetTemplate
from pcdet.models import build_network, load_data_to_gpu
from pcdet.utils.common_utils import create_logger

import lanewise.onnx
from lanewise.torch import quantize, sparsify


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "config", "checkpoint", "out":
        parser.add_argument(name)
    parser.add_argument("--int8", nargs="+", metavar="SCAN.bin", help="quantize, with the ranges of these scans")
    parser.add_argument("--check", metavar="SCAN.bin", help="print the boxes that PyTorch finds in this scan")
    args = parser.parse_args()

    cfg_from_yaml_file(args.config, cfg)
    columns = len(cfg.DATA_CONFIG.POINT_FEATURE_ENCODING.src_feature_list)
    dataset = DatasetTemplate(cfg.DATA_CONFIG, cfg.CLASS_NAMES, training=False)
    model = build_network(cfg.MODEL, len(cfg.CLASS_NAMES), dataset)
    # Unlike load_params_from_file, this refuses a checkpoint that lacks a weight.
    model.load_params_with_optimizer(args.checkpoint, to_cpu=True, logger=create_logger())

    def arguments(scan: str) -> tuple[Any, ...]:
        points = np.fromfile(scan, np.float32).reshape(-1, columns)
        batch = dataset.collate_batch([dataset.prepare_data({"points": points})])
        load_data_to_gpu(batch)
        return (batch,)

    model = sparsify(model)
    if args.int8:
        model = quantize(model, map(arguments, args.int8))
    if args.check:
        print(model(*arguments(args.check))[0][0]["pred_boxes"])
    lanewise.onnx.export_detector(model, np.zeros((0, columns), np.float32), args.out)


if __name__ == "__main__":
    main()
