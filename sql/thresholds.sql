-- The lottery that decision rules draw on.

-- 64 bits that depend on the text alone. Unlike hash(), they stay the same from release to release.
CREATE OR REPLACE TEMP MACRO _fair_ticket(text) AS ('0x' || md5(text)[:16])::UBIGINT;
