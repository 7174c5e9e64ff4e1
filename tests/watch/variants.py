"""One simulated log, written in many ways, and some damaged ones."""

import json

ROWS = [("cat", "cat"), ("dog", "cat"), ("bird", "dög"), ("dog", "dog"), ("cat", "bird")] * 2


def table(separator=",", end="\n", head=("y_true", "y_pred"), cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in [head, *ROWS])


RECORDS = [{"y_true": true, "y_pred": pred} for true, pred in ROWS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
NUMBERED = "".join(f"{i},{true},{pred}\n" for i, (true, pred) in enumerate(ROWS, 1))

_VARIANTS = {
    "csv": table(),
    "tabs": table("\t"),
    "semicolons": table(";", "\r\n"),
    "spaces": table(" "),
    "declared": "sep=|\n" + table("|"),
    "returns": table(end="\r"),
    "quoted": table(cell='"{}"'),
    "padded": table(", ", cell='"{}"'),
    "bom": table().encode("utf-8-sig"),
    "windows-1252": table().encode("cp1252"),
    "utf-16": table("\t", "\r\n").encode("utf-16"),
    "utf-16-be": table().encode("utf-16-be"),
    "utf-32": table().encode("utf-32"),
    "title": "Results of May\n\n" + table(),
    "repeated header": table() * 2,
    "row names": "y_true,y_pred\n" + NUMBERED,
    "no last line end": table().rstrip(),
    "cut in a label": table() + "cat,bi",
    "cut in a row": table() + "cat",
    "bad first row": 'y_true,y_pred\n"a",b,c\n' + table(),
    "bad rows": table() + "cat\n,dog\n\na,b,c\ndog,dog\n",
    "stray quote": table() + '"cat,dog\ndog,dog\n',
    "line break in a field": 'y_true,y_pred,note\ncat,cat,"a\nb"\ndog,cat,"c\n\nd,e"\ndog,dog,f\n',
    "json lines": LINES,
    "json utf-16": LINES.encode("utf-16"),
    "json banner": "starting up\n" + LINES,
    "json other first record": '{"message": "ready"}\n' + LINES,
    "json bad lines": LINES + '{"y_true": \n[1]\n\n{"y_true": "cat"}\n' + LINES,
    "json cut": LINES + '{"y_true": "cat", "y_pr',
    "json no last line end": LINES.rstrip(),
    "json array": json.dumps(RECORDS),
    "json indented array": json.dumps(RECORDS, indent=2),
    "json indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}
VARIANTS = {name: v.encode() if isinstance(v, str) else v for name, v in _VARIANTS.items()}
