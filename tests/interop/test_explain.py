"""Errors that the real libraries raise get their cause, and the fix that is offered makes them load."""

import argparse
import json
import traceback

import peft
import pytest
import safetensors.torch
import torch
import transformers
from tools import cli


def tiny_llama(folder):
    config = transformers.LlamaConfig(
        vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def edit_json(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def explain(scratch, load, checkpoint):
    with pytest.raises(Exception) as raised:
        load(checkpoint)
    log = scratch / "error.log"
    log.write_text("".join(traceback.format_exception(raised.value)))
    return cli("explain", log, "--checkpoint", checkpoint, "--save-recipe", scratch / "fix.json")["causes"][0]["id"]


def fixed(scratch, checkpoint):
    target = scratch / f"fixed{checkpoint.suffix}"
    cli("apply", scratch / "fix.json", checkpoint, "-o", target)
    return target


load_model = transformers.AutoModelForCausalLM.from_pretrained


@pytest.mark.also_transformers4
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
                                     b"<html>No</html>", None])
def test_damaged_weights(scratch, content):
    file = tiny_llama(scratch / "m") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-99] if content is None else content)
    assert explain(scratch, load_model, file.parent) == "damaged-file"
    assert cli("explain", scratch / "error.log")["causes"][0]["id"] == "damaged-file"


@pytest.mark.also_transformers4
@pytest.mark.parametrize("fields, cause", [
    ({"model_type": "llama9"}, "loader-too-old"),
    ({"vocab_size": 60}, "config-mismatch"),
    ({"intermediate_size": 8}, "config-mismatch"),
    ({"pad_token_id": 64}, "tokenizer-mismatch"),
])
def test_configs(scratch, fields, cause):
    folder = tiny_llama(scratch / "m")
    edit_json(folder / "config.json", **fields)
    assert explain(scratch, load_model, folder) == cause
    if cause == "config-mismatch":
        load_model(fixed(scratch, folder))


@pytest.mark.parametrize("absent", ["config.json", "model.safetensors"])
def test_absent_files(scratch, absent):
    folder = tiny_llama(scratch / "m")
    (folder / absent).unlink()
    assert explain(scratch, load_model, folder) == "damaged-file"


def test_absent_tokenizer(scratch):
    folder = tiny_llama(scratch / "m")
    assert explain(scratch, transformers.AutoTokenizer.from_pretrained, folder) == "tokenizer-mismatch"


def test_a_model_given_to_peft(scratch):
    folder = tiny_llama(scratch / "m")
    assert explain(scratch, peft.PeftConfig.from_pretrained, folder) == "wrong-format"


def test_a_training_run_resumes_without_its_objects(scratch):
    net = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(3)).sum().backward()
    optimizer.step()
    file = scratch / "run.pt"
    torch.save({"model": net.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3,
                "args": argparse.Namespace(lr=1), "where": scratch}, file)
    assert explain(scratch, torch.load, file) == "pickled-objects"

    state = torch.load(fixed(scratch, file), weights_only=True)
    assert list(state) == ["model", "optimizer", "epoch"]
    assert torch.equal(state["model"]["weight"], net.weight)
    optimizer.load_state_dict(state["optimizer"])


@pytest.mark.parametrize("whole, protocol", [(True, 2), (False, 4)])
def test_modules_and_protocols(scratch, whole, protocol):
    net = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    file = scratch / "net.pt"
    torch.save(net if whole else net.state_dict(), file, pickle_protocol=protocol)
    assert explain(scratch, torch.load, file) == "pickled-objects"
    net.load_state_dict(torch.load(fixed(scratch, file), weights_only=True))


@pytest.mark.parametrize("load, cause", [
    (safetensors.torch.load_file, "wrong-format"),
    (torch.jit.load, "wrong-format"),
    (lambda file: torch.load(file).eval(), "wrong-format"),
    (lambda file: torch.load(file)["state_dict"], "wrong-format"),
    (lambda file: safetensors.torch.save(torch.load(file)), "layout"),
])
def test_a_sound_torch_file(scratch, load, cause):
    file = scratch / "net.pt"
    torch.save({"weight": torch.rand(3, 2).T}, file)
    assert explain(scratch, load, file) == cause


def test_axes(scratch):
    weight = torch.rand(5, 7, 3, 4)
    file = scratch / "flax.pt"
    torch.save({"weight": weight}, file)
    net = torch.nn.Conv2d(3, 4, (5, 7), bias=False)
    assert explain(scratch, lambda path: net.load_state_dict(torch.load(path)), file) == "layout"
    assert torch.equal(torch.load(fixed(scratch, file))["weight"], weight.permute(3, 2, 0, 1))


def test_vae_with_original_names(scratch):
    import diffusers
    from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint

    vae = diffusers.AutoencoderKL(
        block_out_channels=[32, 32, 64, 64], layers_per_block=2,
        down_block_types=["DownEncoderBlock2D"] * 4, up_block_types=["UpDecoderBlock2D"] * 4)
    words = [(f"up_blocks.{i}", f"up.{3 - i}") for i in range(4)] + [
        ("down_blocks", "down"), ("mid_block.resnets.0", "mid.block_1"), ("mid_block.resnets.1", "mid.block_2"),
        ("mid_block.attentions.0", "mid.attn_1"), ("resnets", "block"), ("samplers.0", "sample"),
        ("conv_shortcut", "nin_shortcut"), ("conv_norm_out", "norm_out"), ("group_norm", "norm"),
        ("to_out.0", "proj_out"), ("to_", "")]
    original = {}
    for name, tensor in vae.state_dict().items():
        for ours, theirs in words:
            name = name.replace(ours, theirs)
        original[name] = torch.randn(*tensor.shape, 1, 1) if tensor.ndim == 2 else torch.randn_like(tensor)
    file = scratch / "vae.safetensors"
    safetensors.torch.save_file(original, file)

    assert explain(scratch, lambda path: vae.load_state_dict(safetensors.torch.load_file(path)), file) == "renamed"
    expected = convert_ldm_vae_checkpoint(original, vae.config)
    torch.testing.assert_close(safetensors.torch.load_file(fixed(scratch, file)), expected, rtol=0, atol=0)
