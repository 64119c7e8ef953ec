"""Writes tables, and whole reports, as LaTeX that needs only its base packages."""

import re
import unicodedata

from swarmlens_search.reports.document import MAKER, Report, Table

_MARK = f"% Written by {MAKER}.\n"
# A document that loads booktabs gets its rules, and any other gets plain ones.
_RULES = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))
_MOST_ROWS_ON_A_PAGE = 50
_LONGEST_UNWRAPPED = 45

_SPECIAL = {char: rf"\{char}" for char in "#$%&_{}"} | {char: f"{{{char}}}" for char in "[]*"}
_SPECIAL |= {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "`": r"\`{}", '"': "''"}
_SPECIAL |= {"<": "$<$", ">": "$>$", "|": "$|$", "×": r"$\times$", "−": "$-$", "≤": r"$\leq$"}
_SPECIAL |= {"χ": r"$\chi$", "²": "$^2$", "–": "--", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
# A name or a list of settings that is wider than a column may break at these places.
_LONG_WORD, _JOINT = re.compile(r"\S{30,}"), re.compile(r"(?<=[_/,+])(?=[a-z])")
_EXPONENT = re.compile(r"(?<![\w=.])(\d(?:\.\d+)?)e([+-])0*(\d+)\b")


def escaped(text: str) -> str:
    apart = unicodedata.normalize("NFC", text).split("--")  # they would be joined into a dash
    plain = "-{}-".join("".join(map(_character, part)) for part in apart)
    return _LONG_WORD.sub(lambda word: _JOINT.sub(r"\\allowbreak{}", word[0]), plain)


def _character(char: str) -> str:
    if char in _SPECIAL or " " <= char <= "~":
        return _SPECIAL.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdflatex would stop at a character that its fonts lack.
    return " " if char.isspace() else f"(U+{ord(char):04X})"


def _with_powers(text: str) -> str:
    return _EXPONENT.sub(lambda m: rf"${m[1]}\times10^{{{m[2].strip('+')}{m[3]}}}$", escaped(text))


def table_file(table: Table) -> str:
    r"""A file to `\input`. It needs graphicx, or longtable if it has over 50 rows."""
    return f"{_MARK}{_RULES}\n{_table(table)}"


def document(report: Report, *, with_figures: bool) -> str:
    """Long tables are left out. Figures are taken from `figures/KEY.pdf`."""
    parts = [
        rf"{_MARK}\documentclass[a4paper]{{article}}",
        r"\usepackage[margin=2cm]{geometry}\usepackage{graphicx,longtable}",
        r"\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}" + _RULES,
        r"\setlength{\parindent}{0pt}\setlength{\parskip}{1ex}\sloppy",
        r"\begin{document}",
        rf"\section*{{{escaped(report.title)}}}{escaped(report.subtitle)}",
    ]
    for section in report.sections:
        own = [_with_powers(text) for text in section.paragraphs]
        own += [_table(table) for table in section.tables if not table.long]
        own += [
            r"\begin{figure}[!htbp]\centering"
            rf"\includegraphics[scale=0.85]{{figures/{figure.key}.pdf}}"
            rf"\caption{{{escaped(figure.caption)}}}\end{{figure}}"
            for figure in (section.charts if with_figures else ())
        ]
        if own:  # without a new page, many floats would pile up past LaTeX's limit
            end = r"\clearpage" if with_figures and section.charts else ""
            parts += [rf"\subsection*{{{escaped(section.heading)}}}", *own, end]
    return "\n\n".join([*filter(None, parts), "\\end{document}\n"])


def _table(table: Table) -> str:
    specs, texts = [spec for _, spec in table.columns], table.texts()

    def cell(text: str, spec: str) -> str:
        return re.sub("^-", "$-$", _with_powers(text)) if spec else escaped(text)

    def alignment(number: int) -> str:
        is_prose = any(len(row[number]) > _LONGEST_UNWRAPPED for row in texts)
        return "r" if specs[number] else r"p{0.36\linewidth}" if is_prose else "l"

    columns = "".join(map(alignment, range(len(specs))))
    heading = " & ".join(escaped(name) for name, _ in table.columns)
    heading = f"\\toprule\n{heading} \\\\\n\\midrule"
    rows = "".join(" & ".join(map(cell, row, specs)) + " \\\\\n" for row in texts)
    caption = rf"\caption{{{escaped(table.caption)}}}\label{{tab:{table.key}}}"
    if len(table.rows) > _MOST_ROWS_ON_A_PAGE:
        return (
            f"{{\\small\\begin{{longtable}}{{{columns}}}\n{caption}\\\\\n{heading}\\endfirsthead\n"
            f"{heading}\\endhead\n{rows}\\bottomrule\n\\end{{longtable}}}}\n"
        )
    return (
        f"\\begin{{table}}[!htbp]\n\\centering\\small\n{caption}\\smallskip\n"
        "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
        f"\\begin{{tabular}}{{{columns}}}\n{heading}\n{rows}\\bottomrule\n\\end{{tabular}}}}\n"
        "\\end{table}\n"
    )
