import subprocess
import sys

from rsedge.cuda import context


def test_pycuda_finds_a_curand_that_only_nvidias_wheel_has(tmp_path, monkeypatch):
    library = tmp_path / "nvidia" / "cu13" / "lib" / "libcurand-of-this-test.so.10"
    library.parent.mkdir(parents=True)
    subprocess.run(["gcc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,{library.name}", "-o", library], check=True)
    (tmp_path / "pycuda").mkdir()
    (tmp_path / "pycuda" / "__init__.py").touch()
    (tmp_path / "pycuda" / "driver.py").write_text(f"import ctypes\nlinked = ctypes.CDLL({library.name!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(context, "CURAND", library.name)
    for name in ("nvidia", "pycuda", "pycuda.driver"):
        monkeypatch.setitem(sys.modules, name, None)  # so that whatever is imported here is forgotten afterwards
        del sys.modules[name]

    assert context.import_pycuda().linked
