"""Tiny encoders whose output can be worked out by hand, and one real one if it can be had."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from labeldist import InputError, TableEncoder
from labeldist.cli import main
from labeldist.features.pretrained import Pretrained

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
tokenizers = pytest.importorskip("tokenizers")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LABELDIST_CACHE", str(tmp_path / "cache"))


def save_graph(folder, text):
    folder.mkdir(exist_ok=True)
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    onnx.save(onnx.parser.parse_model(f"{header} {text}"), folder / "model.onnx")


@pytest.fixture
def text_model(tmp_path):
    """Unknown words and padding are (9, 9), "good" is (1, 0) and "bad" is (0, 1)."""
    folder = tmp_path / "text"
    save_graph(
        folder,
        "g (int64[b, t] input_ids) => (float[b, t, 2] states) <float[3, 2] w = {9, 9, 1, 0, 0, 1}>"
        "{ states = Gather(w, input_ids) }",
    )
    model = {"type": "WordLevel", "vocab": {"?": 0, "good": 1, "bad": 2}, "unk_token": "?"}
    settings = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.fixture
def image_model(tmp_path):
    """An image's vector is its mean colour."""
    folder = tmp_path / "image"
    save_graph(
        folder, "g (float[b,3,4,4] pixel_values) => (float[b,3,4,4] y) {y = Identity(pixel_values)}"
    )
    settings = {"size": {"shortest_edge": 4}, "crop_size": 4, "resample": 0}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


TEXTS = pd.DataFrame({"t": ["good good good bad bad bad bad", "bad", None]})


def test_a_text_is_the_mean_of_its_tokens_without_the_padding(text_model):
    X = TableEncoder(kinds={"t": "text"}, embed=text_model).fit_transform(TEXTS)
    assert_allclose(X.toarray()[:, -2:], [[0.6, 0.8], [0, 1], [0, 0]], atol=1e-6)


def test_a_second_run_comes_from_the_cache(text_model, monkeypatch):
    encoder = TableEncoder(kinds={"t": "text"}, embed=text_model)
    first = encoder.fit_transform(TEXTS)
    monkeypatch.delattr(Pretrained, "embed")
    assert_allclose(encoder.fit_transform(TEXTS).toarray(), first.toarray())


def test_a_changed_encoder_is_refused(text_model, tmp_path):
    encoder = TableEncoder(kinds={"t": "text"}, embed=text_model).fit(TEXTS)
    (tmp_path / "text" / "sentence_bert_config.json").write_text('{"max_seq_length": 1}')
    with pytest.raises(InputError, match="has changed since"):
        encoder.transform(TEXTS)


def test_images_are_cropped_to_their_centre_and_cached_by_content(image_model, tmp_path):
    path = tmp_path / "a.png"
    wide = Image.new("RGB", (24, 8), "blue")
    wide.paste((30, 40, 0), (8, 0, 16, 8))
    wide.save(path)
    table = pd.DataFrame({"photo": [str(path), None]})
    encoder = TableEncoder(embed=image_model)
    assert_allclose(encoder.fit_transform(table), [[0.6, 0.8, 0], [0, 0, 0]], atol=1e-6)
    Image.new("RGB", (5, 5), "blue").save(path)
    assert_allclose(encoder.transform(table)[0], [0, 0, 1], atol=1e-6)
    with pytest.raises(InputError, match=r"Row 0, column 'photo': 'gone\.png' is not a file"):
        encoder.transform(pd.DataFrame({"photo": ["gone.png"]}))


def test_the_commands_find_images_beside_the_data_file(image_model, tmp_path, capsys):
    rows = ["photo,warm,cold"]
    for i in range(12):
        Image.new("RGB", (4, 4), (20 * i, 9, 220 - 20 * i)).save(tmp_path / f"{i}.png")
        rows.append(f"{i}.png,{i},{11 - i}")
    data, model = tmp_path / "photos.csv", tmp_path / "m.ldist"
    data.write_text("\n".join(rows))
    flags = ["--labels", "warm,cold", "--target", "counts", "--model", "maxent", "-o", model]
    assert main(["fit", data, *flags, "--embed", image_model]) == 0
    assert "embedded by" in capsys.readouterr().out
    assert main(["predict", model, data, "--coverage", "0.8"]) == 0
    warm = pd.read_csv(io.StringIO(capsys.readouterr().out))["warm"]
    assert_allclose(warm, np.arange(12) / 11, atol=0.12)


def test_an_encoder_with_nothing_to_embed_is_refused(text_model):
    with pytest.raises(InputError, match="no column was read as text"):
        TableEncoder(embed=text_model).fit(pd.DataFrame({"x": [0.5, 1.5]}))


def test_a_hub_model_is_pinned_and_puts_like_sentences_together():
    pytest.importorskip("huggingface_hub")
    try:
        encoder = Pretrained("Xenova/all-MiniLM-L6-v2")
    except InputError:
        pytest.skip("the model hub cannot be reached")
    dog, puppy, tax = encoder.embed(
        ["A dog runs.", "The puppy is sprinting.", "Taxes rose in May."]
    )
    assert len(encoder.revision) == 40
    assert np.dot(dog, puppy) > np.dot(dog, tax) + 0.3
