// Every number that decides a verdict, with its reason. The policy's budget is the user's, in policy.yml.

/** The significant digits of a float that survive a different order of summing. */
export const STABLE_DIGITS = { double: 11, single: 6 };

/** A column that differs from its last good value in more of its rows than this may be a timestamp of the run. */
export const NEARLY_ALL = 0.95;

/** No ordinary load updates or deletes more than this share of a table. Fewer rows than `rows` prove nothing. */
export const MOST_ROWS = { share: 0.5, rows: 3 };

/**
 * The share of rows in which a load may have updated one column and no other: as many as had other columns updated,
 * from `least` to `most`. Every column of a replaced table is in question, so no such measure exists for it.
 */
export const CHURN = { least: 0.01, most: 0.05, wholeTable: 0.1 };

/** In a small table, one update is already more than `CHURN.least`. */
export const FEW_UPDATES = { rows: 2, share: 0.05 };

/** Sources delete a few rows between any two runs. */
export const TOLERATED_LOSS = 0.01;

/** At this share of its rows, a column has changed as a whole, so a match on the old rows also confirms the new ones. */
export const WHOLE_COLUMN = 0.9;

/** The share of an incremental table that is deleted and loaded again: enough rows to meet most cases of its logic. */
export const RELOADED_SHARE = 0.1;

/** A column that differs from another in fewer rows than this may be mistaken for it. */
export const SIMILAR_SHARE = 0.25;

/** A finer grain repeats most keys. A join that fans out by mistake repeats few. */
export const NEW_GRAIN_SHARE = 0.5;

/** When the rows loaded since the last good run are out of line with the old ones. */
export const NEW_ROWS = {
  /** A repair can run a hundred tests, and a false alarm should be rarer than one in a thousand repairs. */
  chance: 1e-6,
  /** In a large table any difference is significant, so the odds must also differ by this factor. */
  odds: 5,
  /** New rows are often incomplete, so they are also compared with at least this many of the newest old ones. */
  recent: 30,
  /** The usual values lie between this quantile and its complement. */
  usual: 0.05,
  /** A value is far from the usual ones beyond this factor. Kilograms and pounds differ by 2.2. */
  far: 2,
  /** Even one new row counts, this far from every old value. A part of a day's total can be a tenth of it. */
  extreme: 20,
};

/** A segment holds nearly all of the differences, and clearly less of the table. */
export const SEGMENT = { ofDifferences: 0.9, ofTable: 0.75, rows: 3 };
