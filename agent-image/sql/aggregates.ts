const AGGREGATE =
  /^(count(_?if|_star)?|f?sum|avg|mean|product|min|max|m(in|ax)_by|arg_?m(in|ax)\w*|median|mode|any_value|\w*agg|list|first|last|group_concat|(bool|bit)_(and|or|xor)|stddev\w*|var(iance\w*|_pop|_samp)|corr|covar_\w+|regr_\w+|(approx|quantile|percentile|hll)\w*|kurtosis|skew)$/;

/** Whether a function, named in lower case, is an aggregate on any supported warehouse. */
export function isAggregateName(name: string): boolean {
  return AGGREGATE.test(name);
}
