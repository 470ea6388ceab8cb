import type { SmellRule } from '../rule.js';
import { explodingJoin } from './exploding-join.js';
import { fullRebuild } from './full-rebuild.js';
import { functionOnFilter } from './function-on-filter.js';
import { hardCodedTable } from './hard-coded-table.js';
import { idleTask } from './idle-task.js';
import { incrementalWithoutKey } from './incremental-without-key.js';
import { latestRowJoin } from './latest-row-join.js';
import { needlessOrderBy } from './needless-order-by.js';
import { needlessUnion } from './needless-union.js';
import { notInSubquery } from './not-in-subquery.js';
import { nullWatermark } from './null-watermark.js';
import { orJoin } from './or-join.js';
import { rangeJoin } from './range-join.js';
import { redundantDistinct } from './redundant-distinct.js';
import { redundantGroupBy } from './redundant-group-by.js';
import { subqueryBound } from './subquery-bound.js';
import { unboundedMerge } from './unbounded-merge.js';
import { unreadModel } from './unread-model.js';
import { unusedJoin } from './unused-join.js';
import { viewChain } from './view-chain.js';
import { wideStarCte } from './wide-star-cte.js';

/** Where two rewrites touch the same text, the earlier rule's is kept. */
export const RULES: SmellRule[] = [
  needlessUnion,
  redundantDistinct,
  redundantGroupBy,
  needlessOrderBy,
  unusedJoin,
  explodingJoin,
  orJoin,
  rangeJoin,
  latestRowJoin,
  notInSubquery,
  functionOnFilter,
  subqueryBound,
  wideStarCte,
  fullRebuild,
  unboundedMerge,
  viewChain,
  unreadModel,
  hardCodedTable,
  incrementalWithoutKey,
  nullWatermark,
  idleTask,
];
