"""Each transformer against scikit-learn's own `transform`, and its int8 codes on every kind of target."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import preprocessing as p
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

from edge_ids import EdgeIdsError
from edge_ids.importing.inputs import Windows, encoder_of, front_of
from edge_ids.importing.saved import SavedTransformer
from edge_ids.ir import graph
from edge_ids.ir.interpreter import run
from edge_ids.ir.lowering import lower
from edge_ids.runtime.columns import Column, frame_rows
from edge_ids.runtime.edges import exact_edges
from edge_ids.runtime.encoder import encoder_from_json
from edge_ids.runtime.manifest import BINARY_CLASSES, Manifest
from edge_ids.targets.onnx.writer import write_onnx

NUMBERS, POSITIVE = ["bytes", "rate", "signed", "constant", "port"], ["bytes", "port"]


def table(seed, count=400):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "bytes": random.lognormal(5, 2, count).round() + 1,
            "proto": random.choice(["udp", "tcp", "icmp"], count),
            "rate": random.choice([0, 0.03, 0.1, 0.7, 1], count),  # repeated, and not exact in float32
            "signed": random.normal(0, 3, count),
            "constant": 2.0,
            "port": random.choice([22, 53, 443], count),
            "gaps": np.where(random.random(count) < 0.2, np.nan, random.random(count)),
            "state": pd.Series(random.choice(np.array(["on", "off", "on", np.nan], object), count)),
        }
    )


def on(columns, *steps):
    return make_column_transformer((make_pipeline(*steps), columns))


TRANSFORMERS = {
    "standard": on(NUMBERS, p.StandardScaler()),
    "standard, not centred": on(NUMBERS, p.StandardScaler(with_mean=False)),
    "minmax": on(NUMBERS, p.MinMaxScaler((-1, 2))),
    "minmax, clipped": on(NUMBERS, p.MinMaxScaler(clip=True), p.StandardScaler()),
    "robust": on(NUMBERS, p.RobustScaler()),
    "maxabs": on(NUMBERS, p.MaxAbsScaler()),
    "binarizer": on(NUMBERS, p.Binarizer(threshold=0.1)),
    **{
        function.__name__: on(POSITIVE, p.FunctionTransformer(function), p.MinMaxScaler())
        for function in (np.log, np.log1p, np.log10, np.sqrt)
    },
    "yeo-johnson": on(["bytes", "rate", "signed"], p.PowerTransformer()),
    "box-cox": on(POSITIVE, p.PowerTransformer("box-cox", standardize=False)),
    "uniform quantiles": on(NUMBERS, p.QuantileTransformer(n_quantiles=100)),
    "normal quantiles": on(NUMBERS, p.QuantileTransformer(n_quantiles=100, output_distribution="normal")),
    "one-hot": on(["proto", "port", "state"], p.OneHotEncoder(sparse_output=False), p.StandardScaler()),
    "one-hot, less the first": on(["proto"], p.OneHotEncoder(drop="first", sparse_output=False)),
    "ordinal": on(["proto", "port"], p.OrdinalEncoder(categories=[["udp", "icmp", "tcp"], [22, 53, 443]])),
    "imputed": on(["gaps"], SimpleImputer(), p.FunctionTransformer(np.log1p)),
    "imputed late": on(["gaps"], p.StandardScaler(), SimpleImputer(strategy="constant", fill_value=-3)),
    "imputed text": on(
        ["state"], SimpleImputer(strategy="most_frequent"), p.OneHotEncoder(sparse_output=False)
    ),
    "selected": on(NUMBERS, VarianceThreshold(), p.StandardScaler(), SelectKBest(k=2)),
    "pca": on(NUMBERS, p.StandardScaler(), PCA(3, whiten=True), p.MinMaxScaler()),
    "union": on(NUMBERS, p.StandardScaler(), make_union(TruncatedSVD(2), p.Binarizer())),
    **{
        norm: on(NUMBERS, p.Normalizer(norm), p.StandardScaler(with_std=False))
        for norm in ("l1", "l2", "max")
    },
    "every way to name columns": ColumnTransformer(
        [
            ("index", p.StandardScaler(), table(0).columns[[3, 0]]),
            ("selector", p.OneHotEncoder(sparse_output=False), make_column_selector("proto")),
            ("slice", "passthrough", slice(4, 5)),
            ("gone", "drop", ["gaps", "state"]),
        ],
        remainder=p.MinMaxScaler(),
    ),
}


def prepared_by(transformer, window_rows=1):
    """The encoder, the layers behind it, and raw rows that the transformer was not fitted on."""
    training = table(0)
    saved = SavedTransformer(transformer.fit(training, training.signed > 0))
    columns = [Column(name, ("x",) if name in ("proto", "state") else None) for name in training]
    applied = saved.apply(*saved.named_inputs(columns))
    encoder = encoder_of(applied.prepared.inputs, np.ones((len(columns), 3)), window_rows)
    return encoder, front_of(applied.prepared, Windows(window_rows)), applied.columns


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_it_gives_what_scikit_learn_gives(name):
    encoder, front, columns = prepared_by(TRANSFORMERS[name])
    rows, expected = frame_rows(columns, table(1)), TRANSFORMERS[name].transform(table(1))
    inputs = encoder_from_json(json.loads(json.dumps(encoder.to_json()))).encode(rows)
    np.testing.assert_allclose(run(lower(front), inputs) if front else inputs, expected, rtol=1e-4, atol=2e-4)

    rows[:3] = np.array([[np.nan], [np.inf], [-np.inf]])
    shape = (encoder.width,)
    same = graph.Linear(
        "same", [graph.Input("input", [], shape)], shape, np.eye(*shape)[None], np.zeros(shape)
    )
    model = write_onnx(lower(same), Manifest(columns, encoder, BINARY_CLASSES, 0.5))
    found = onnxruntime.InferenceSession(model).run(["logits"], {"rows": rows})[0]
    np.testing.assert_allclose(found, encoder.encode(rows), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["binarizer", "log1p", "yeo-johnson", "normal quantiles", "imputed", "union"]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_int8_codes_are_the_nearest_and_have_exact_edges(name, sign):
    encoder, _, columns = prepared_by(TRANSFORMERS[name], window_rows=2)
    encoder.scales[:] *= sign
    rows = frame_rows(columns, table(1)).reshape(-1, 2 * len(columns))
    values = encoder.encode(rows)
    scale = np.maximum(np.ptp(values, axis=0), 1).astype(float) / 300  # so that the ends saturate
    zero = -140.3 - values.min(axis=0) / scale
    integer = encoder_from_json(
        json.loads(json.dumps(encoder.quantized(scale, zero).to_json(), allow_nan=False))
    )
    assert np.abs(integer.encode(rows) - np.clip(values / scale + zero, -128, 127)).max() < 0.501

    edges = exact_edges(integer)
    probes = np.concatenate([*edges.edges, np.float32([np.nan, np.inf, -np.inf, 0, -0.0])])
    with np.errstate(all="ignore"):
        probes = np.concatenate([probes, np.nextafter(probes, np.float32(-np.inf))])
        codes = integer.encode(np.repeat(probes[:, None], rows.shape[1], axis=1))
    for found, its_edges, missing, table_of_codes in zip(
        codes.T, edges.edges, edges.missing_bins, edges.values, strict=True
    ):
        bins = np.where(np.isnan(probes), missing, np.searchsorted(its_edges, probes, "right"))
        assert np.array_equal(found, table_of_codes[bins])


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (on(NUMBERS, PCA(2), p.Binarizer()), "only plain scaling can follow, not Binarizer"),
        (on(["proto"], p.OneHotEncoder(max_categories=2)), "infrequent"),
        (on(["gaps"], SimpleImputer(add_indicator=True)), "MissingIndicator"),
        (on(["rate"], p.OneHotEncoder()), "'rate' must hold text, or whole numbers"),
        (
            make_column_transformer((p.Normalizer(), POSITIVE), ("passthrough", ["rate"])),
            "all of the columns",
        ),
    ],
)
def test_what_no_bundle_can_do_is_refused(transformer, message):
    with pytest.raises(EdgeIdsError, match=message):
        prepared_by(transformer)
