from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
NATIVE = ROOT / "build" / "native"  # Built by `make native`.
