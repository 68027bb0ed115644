from support.interface import RECORD, describe

RECORD.write_text(describe())
