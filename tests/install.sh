#!/usr/bin/env bash
# Installs the package outside the checkout, and tests it there. `make test-install` runs this.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install() { # PYTHON REQUIREMENT...
    "$UV" venv -q --clear --python "$1" "$scratch/venv"
    "$UV" pip install -q --python "$scratch/venv" "${@:2}"
}

find_python() { # From the PATH, pyenv or conda-forge.
    local conda=$CACHE/python$1
    for found in "python$1" ~/.pyenv/versions/"$1".*/bin/python "$conda/bin/python"; do
        "$found" -c 'import sys; print(sys.executable)' 2>/dev/null && return
    done
    micromamba create -qy -p "$conda" -c conda-forge "python=$1" >&2 && echo "$conda/bin/python"
}

# The sdist is made from the files that git tracks, and the wheel from the sdist, so one compile tests all three.
mkdir "$scratch/source"
git ls-files -z | xargs -0 cp --parents -t "$scratch/source"
"$UV" build -q --python .venv/bin/python --out-dir "$scratch/dist" "$scratch/source"
wheel=$(echo "$scratch"/dist/*.whl)

install .venv/bin/python "$wheel"
(cd "$scratch" && venv/bin/steadyspan demo > demo.txt && grep -q retry_storm demo.txt)
echo "demo runs from ${wheel##*/}"

for pair in $PAIRS; do
    install "$(find_python "${pair%:*}")" "$wheel" "opentelemetry-sdk==${pair#*:}" \
        pytest pytest-xdist hypothesis requests openai
    "$scratch/venv/bin/pytest" -q -n auto tests/{sdk,kernels} tests/test_{imports,metrics}.py \
        tests/cases/test_structure.py tests/gateway/test_serve.py
done

# The newest Python runs the quick suite, as the oldest does in `make test`, and imports the adapters.
# It leaves out the recorded data and most cases, which take long and add inputs but little code.
install "$(find_python "$NEWEST_PYTHON")" "${wheel}[dev]"
DATA=$scratch/none "$scratch/venv/bin/pytest" -q -n auto --ignore=tests/cases/test_{healthy,stuck}.py
"$UV" pip install -q --python "$scratch/venv" "${wheel}[langgraph]" # CrewAI does not support 3.14.
"$scratch/venv/bin/pytest" -q tests/test_imports.py
