-- A year of a payment company's data, up to now, for docs/guides/following.md and the Compose
-- profile `follow`. One account in ten is in a ring of fraudsters, who share a device.
BEGIN;

CREATE TABLE accounts (
    account_id bigint PRIMARY KEY,
    signup_at timestamptz NOT NULL DEFAULT now(),
    country text
);
CREATE TABLE devices (device_id text PRIMARY KEY);
CREATE TABLE logins (
    login_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id bigint NOT NULL REFERENCES accounts,
    device_id text NOT NULL REFERENCES devices,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE verdicts (
    account_id bigint REFERENCES accounts,
    decided_at timestamptz NOT NULL,
    fraud boolean NOT NULL,
    reported_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (account_id, decided_at)
);

DO $$ BEGIN PERFORM setseed(0); END $$;
CREATE TEMPORARY TABLE people ON COMMIT DROP AS
SELECT
    n AS account_id,
    now() - (3001 - n) * interval '175 minutes' AS signup_at,
    random() < 0.1 AS is_in_ring,
    random() < 0.1 AS is_unlike_the_others
FROM generate_series(1, 3000) AS n;

CREATE TEMPORARY TABLE visits ON COMMIT DROP AS
SELECT
    account_id,
    CASE WHEN is_in_ring AND visit = 2 THEN 'shared-' || (account_id - 1) / 300
        ELSE 'own-' || account_id END AS device_id,
    signup_at + (visit - 1) * random() * interval '30 minutes' AS at
FROM people, generate_series(1, 3) AS visit
WHERE visit < 3 OR is_unlike_the_others;

INSERT INTO accounts
SELECT account_id, signup_at, (ARRAY['DE', 'FR', 'NL'])[1 + floor(random() * 3)] FROM people;
INSERT INTO devices SELECT DISTINCT device_id FROM visits;
INSERT INTO logins (account_id, device_id, at) SELECT * FROM visits ORDER BY at;
INSERT INTO verdicts
SELECT
    account_id,
    signup_at + interval '2 hours',
    random() < CASE WHEN is_in_ring THEN 0.8 ELSE 0.02 END,
    signup_at + interval '3 days'
FROM people WHERE signup_at < now() - interval '3 days';

COMMIT;
