import multiprocessing
import time

import pytest
from filelock import FileLock

from fixtures.spots import spot_model
from rsedge.cuda.context import current_context, find_gpu
from rsedge.engines import Profile, cache
from rsedge.engines.cache import cached_engine, engine_key
from rsedge.util.cache import path_of

PROFILE = Profile((96, 128))


def get_engine(model, *report):
    with current_context(find_gpu()):
        return cached_engine(model, PROFILE, find_gpu(), *report)


def test_whatever_changes_the_engine_changes_its_key(machine):
    def key(model=None, profile=PROFILE):
        return engine_key(model or spot_model(), profile, find_gpu())

    keys = [key(), key(spot_model(gain=2)), key(spot_model(precision="int8")), key(spot_model(ranges={"images": 2.0}))]
    keys += [key(profile=other) for other in (Profile((128, 96)), Profile((96, 128), 2), Profile((96, 128), 1, True))]
    assert key() == keys[0]
    for owner, name, value in [
        (machine, "name", "Orin"),
        (machine, "capability", (8, 7)),
        (machine, "multiprocessors", 4),
        (machine.tensorrt, "__version__", "10.4.0"),
    ]:
        setattr(owner, name, value)
        keys.append(key())

    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("damage", "builds"),
    [(lambda path: None, 1), (lambda path: path.write_bytes(b"["), 2), (lambda path: path.unlink(), 2)],
)
def test_an_engine_is_built_again_only_if_it_is_damaged(machine, damage, builds):
    first = get_engine(spot_model())
    damage(path_of(engine_key(spot_model(), PROFILE, find_gpu())))

    assert get_engine(spot_model()).manifest == first.manifest
    assert machine.calls["build"] == builds


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_of_several_processes_that_want_an_engine_one_builds_it(machine, monkeypatch):
    context, model, build = multiprocessing.get_context("fork"), spot_model(), cache.checked_engine
    builds, start = context.Value("i", 0), context.Barrier(3)

    def build_slowly(*arguments, **options):
        with builds.get_lock():
            builds.value += 1
        time.sleep(0.2)
        return build(*arguments, **options)

    def want():
        start.wait()
        assert get_engine(model).manifest.profile == PROFILE

    monkeypatch.setattr(cache, "checked_engine", build_slowly)
    processes = [context.Process(target=want) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()

    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert builds.value == 1


def test_the_wait_for_another_builder_can_be_given_up(machine):
    path, waits = path_of(engine_key(spot_model(), PROFILE, find_gpu())), []

    def report(what, done, total):
        waits.append(what)
        if len(waits) == 2:
            raise KeyboardInterrupt

    path.parent.mkdir(parents=True)
    with FileLock(path.with_suffix(".lock")), pytest.raises(KeyboardInterrupt):
        get_engine(spot_model(), report)

    assert machine.calls["build"] == 0


def test_an_engine_runs_where_the_cache_cannot_be_written(machine, own_cache):
    own_cache.write_text("not a folder")

    assert get_engine(spot_model()).manifest.profile == PROFILE
