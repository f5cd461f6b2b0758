#!/usr/bin/env bash
# Installs the package outside the checkout, and tests it there. `make test-install` runs this.
set -euo pipefail
checkout=$PWD
wheel=$(echo "$checkout"/dist/*.whl)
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

for source in "$wheel" "$checkout"/dist/*.tar.gz "git+file://$checkout"; do
    install "$checkout/.venv/bin/python" "$source"
    (cd "$scratch" && venv/bin/steadyspan demo > demo.txt && grep -q retry_storm demo.txt)
    echo "demo runs from ${source##*/}"
done

for sdk in $SDKS; do
    install "$checkout/.venv/bin/python" "$wheel" "opentelemetry-sdk==$sdk" pytest pytest-xdist hypothesis requests
    "$scratch/venv/bin/pytest" -q -n auto tests/sdk tests/cases/test_structure.py tests/test_metrics.py tests/gateway/test_serve.py
done

# The newest Python runs the quick suite, as the oldest does in `make test`, and imports the adapters.
# It leaves out the recorded data and most cases, which take long and add inputs but little code.
for python in $PYTHONS; do
    install "$(find_python "$python")" "${wheel}[dev]"
    if [[ $python == "${PYTHONS##* }" ]]; then
        DATA=$scratch/none "$scratch/venv/bin/pytest" -q -n auto --ignore=tests/cases/test_{healthy,stuck}.py
        "$UV" pip install -q --python "$scratch/venv" "${wheel}[langgraph]" # CrewAI does not support 3.14.
        "$scratch/venv/bin/pytest" -q tests/test_imports.py
    else
        "$scratch/venv/bin/pytest" -q -n auto tests/test_imports.py tests/sdk tests/kernels tests/gateway/test_serve.py
    fi
done
