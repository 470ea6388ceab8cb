import type { Rule } from '../rule.js';
import { needlessOrderBy } from './needless-order-by.js';
import { needlessUnion } from './needless-union.js';
import { redundantDistinct } from './redundant-distinct.js';

/** Where two rewrites touch the same text, the earlier rule's is kept. */
export const RULES: Rule[] = [needlessUnion, redundantDistinct, needlessOrderBy];
