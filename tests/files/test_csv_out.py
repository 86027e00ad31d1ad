import csv
import io

from streamrank.files.csv_out import write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    names = ["=1+1", "+1", "-2", "@x", " =1", "\t=1", "a,b", "x\r=1", "é"]
    write_csv(
        ["name", "rating", "low"], [(name, -1.5, None) for name in names], saved := io.StringIO(newline="")
    )
    assert saved.getvalue().startswith("name,rating,low\n'=1+1,-1.5,\n")
    saved.seek(0)
    assert [row[0] for row in csv.reader(saved)][1:] == [f"'{name}" for name in names[:6]] + names[6:]
