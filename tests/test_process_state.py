"""A job's size changes no answer, and a library call leaves the process as it was."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import proteinbert_pytorch as pb
import toy_tasks
from helpers import assert_equal_in_fp32, protein, run
from proteinbert_pytorch.finetune import finetune
from proteinbert_pytorch.model import Conv

MANY = [protein(400, n) for n in range(50)]  # enough for the fast CPU layers


class Halved(Conv):
    def forward(self, input):
        return super().forward(input) / 2


def hooked(model):
    model.blocks[0].wide_conv.register_forward_hook(lambda _, given, output: output / 2)


def patched(model):
    conv = model.blocks[0].wide_conv
    conv.forward = lambda given: Conv.forward(conv, given) / 2


def subclassed(model):
    model.blocks[0].wide_conv.__class__ = Halved


def wrapped(model):
    model.blocks[0].wide_conv = nn.Sequential(model.blocks[0].wide_conv, nn.Dropout(), nn.Tanh())


def first_layer_hooked(model):
    model.dense_global_input.register_forward_hook(lambda _, given, output: output + 1)


@pytest.mark.parametrize("change", [hooked, patched, subclassed, wrapped, first_layer_hooked])
def test_a_changed_layer_counts_in_a_job_of_any_size(small_model, use_threads, change):
    use_threads(2)
    before = pb.embed(small_model, MANY[:2])
    change(small_model)
    few = pb.embed(small_model, MANY[:2])
    assert np.abs(few - before).max() > 1e-2
    assert_equal_in_fp32(pb.embed(small_model, MANY)[:2], few)


def test_the_callers_autocast_does_not_reach_fp32(numeric_model, use_threads):
    use_threads(2)
    model = pb.load(numeric_model)
    expected = pb.predict(model, MANY[:2])
    with torch.autocast("cpu", torch.bfloat16):
        for seqs in (MANY[:1], MANY):
            assert_equal_in_fp32(pb.predict(model, seqs)[:1], expected[:1])
        assert torch.is_autocast_enabled("cpu")


def test_overlapping_calls_leave_the_thread_count(small_model, use_threads):
    use_threads(4)

    def embed(n_proteins):
        pb.embed(small_model, MANY[:n_proteins], batch_tokens=900)
        return torch.get_num_threads()

    def embed_in_a_new_thread(n_proteins):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(embed, n_proteins).result()

    with ThreadPoolExecutor(3) as pool:
        counts = list(pool.map(embed_in_a_new_thread, [4, 30, 9, 20, 40, 6]))
    assert [*counts, embed_in_a_new_thread(1)] == [4] * 7


def test_loading_and_training_leave_the_random_state(small_pickle, tmp_path):
    before = torch.get_rng_state()
    pb.load(small_pickle)
    data = toy_tasks.labelled("binary", False, 20, 1)
    finetune(data, task="binary", weights=small_pickle, output=tmp_path, max_epochs=1, seq_len=32)
    assert torch.equal(torch.get_rng_state(), before)


def test_reading_a_table_leaves_the_csv_limit(tmp_path):
    (tmp_path / "t.csv").write_text(f"seq,note\nMKV,{'x' * 200_000}\n")
    program = """import csv
from proteinbert_pytorch.data.records import open_records
before = csv.field_size_limit()
with open_records("t.csv") as records:
    assert records.lengths == [3] and csv.field_size_limit() == before"""
    run(sys.executable, "-c", program, cwd=tmp_path).ok()


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="it is from torch 2.9")
def test_fp32_is_held_on_every_call_and_the_callers_setting_returns(small_model):
    from proteinbert_pytorch import model

    backends, seen = torch.backends, []
    conv = small_model.blocks[0].wide_conv
    conv.register_forward_hook(lambda *_: seen.append(backends.mkldnn.conv.fp32_precision))
    pb.embed(small_model, ["MKV"])
    with backends.flags(fp32_precision="tf32"):
        pb.embed(small_model, ["MKV"])
        small_model(torch.arange(5)[None])
        assert seen == ["ieee"] * 3 and backends.mkldnn.conv.fp32_precision == "tf32"
        with model.full_fp32("cuda"):  # the switches exist without a card
            assert (
                backends.cudnn.conv.fp32_precision == backends.cuda.matmul.fp32_precision == "ieee"
            )
        assert backends.cudnn.conv.fp32_precision == backends.cuda.matmul.fp32_precision == "tf32"
    assert backends.mkldnn.conv.fp32_precision == backends.cuda.matmul.fp32_precision == "none"


def test_a_thread_that_starts_during_a_call_gets_the_whole_count(use_threads):
    use_threads(4)
    lanes = importlib.import_module("proteinbert_pytorch.fast_cpu.lanes")

    def count_of_a_new_thread(_):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(torch.get_num_threads).result()

    assert list(lanes.run(count_of_a_new_thread, range(4), 2)) == [4] * 4
