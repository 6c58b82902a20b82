"""Write `answers.json` anew: `cd tests && python -m regression.ask_r`.

Needs R with survival, cmprsk, brglm2, sandwich and jsonlite.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from regression.cases import ANSWERS, CASES


def ask_r(cases):
    with tempfile.TemporaryDirectory() as name:
        folder, described = Path(name), {}
        for index, (title, case) in enumerate(cases.items()):
            case.table().to_csv(folder / f"{index}.csv", index=False)
            described[title] = {"file": f"{index}.csv"} | case.study().to_dict()
        (folder / "cases.json").write_text(json.dumps(described))
        subprocess.run(["Rscript", Path(__file__).with_name("answers.R").absolute()], cwd=folder, check=True)
        return json.loads((folder / "answers.json").read_bytes())


if __name__ == "__main__":
    found = ask_r(CASES)
    lines = ",\n".join(f"{json.dumps(title)}: {json.dumps(answer)}" for title, answer in found["cases"].items())
    ANSWERS.write_text(f'{{"software": {json.dumps(found["software"])}, "cases": {{\n{lines}\n}}}}\n')
