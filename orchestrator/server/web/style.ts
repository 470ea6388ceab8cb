export const STYLE = `
:root { color-scheme: light dark; --page: #fff; --panel: #f4f5f7; --ink: #1b1f24; --dim: #555e69; --line: #cfd5dc;
  --link: #0a58ca; --good: #146c36; --warn: #845400; --bad: #b3261e; --added: #dcf5e3; --removed: #fde4e2; --faint: #b4bdc8 }
@media (prefers-color-scheme: dark) { :root { --page: #111418; --panel: #1b2027; --ink: #dde2e8; --dim: #9ba6b2; --line: #39424d;
  --link: #7db4ff; --good: #6fd08c; --warn: #e8bb5a; --bad: #ff9288; --added: #14301e; --removed: #3c1b1a; --faint: #566270 } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 72rem; padding: 0 1rem 3rem; background: var(--page); color: var(--ink);
  font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.4rem; line-height: 1.25; margin: 1rem 0 .4rem }
h2 { font-size: 1.15rem; margin: 0 0 .5rem }
h3 { font-size: 1rem; margin: 1rem 0 .25rem }
p, ul, ol, dl { margin: .5rem 0 }
ul, ol { padding-left: 1.4rem }
section { margin-top: 1.75rem }
a { color: var(--link) }
:focus-visible { outline: 3px solid var(--link); outline-offset: 2px }
main:focus { outline: none }
code, pre { font: .875rem/1.45 ui-monospace, Menlo, Consolas, monospace }
pre { margin: .5rem 0; padding: .6rem; background: var(--panel); border: 1px solid var(--line); border-radius: 6px; white-space: pre-wrap }
pre.command { user-select: all }
.diff > * { display: block; text-decoration: none; padding-left: 2ch; text-indent: -2ch; min-height: 1lh }
ins { background: var(--added) } del { background: var(--removed) }
.skip:not(:focus), .unseen { position: absolute; clip-path: inset(50%); width: 1px; height: 1px; overflow: hidden }
header { display: flex; flex-wrap: wrap; align-items: center; gap: 0 .6rem; font-size: .9rem; border-bottom: 1px solid var(--line) }
header nav { display: flex; gap: .6rem; flex: 1 }
header a, header b, summary { padding: .65rem 0; overflow-wrap: normal }
header a[aria-current] { color: var(--ink); font-weight: 600; text-decoration: none }
header button { border: 0; padding: 0; background: none; color: var(--link); text-decoration: underline }
summary { cursor: pointer } summary h2 { display: inline }
.dim { color: var(--dim) } .good { --tone: var(--good) } .warn { --tone: var(--warn) } .bad { --tone: var(--bad) }
.mark { color: var(--tone, var(--dim)); font-weight: 600 }
.verdict { margin-top: 1rem; padding: .8rem 1rem; background: var(--panel); border-left: 5px solid var(--tone, var(--faint)); border-radius: 6px }
.verdict h2 { color: var(--tone, var(--ink)) }
.alarm { position: fixed; inset: auto 0 0; margin: 0; padding: .6rem 1rem; background: var(--warn); color: var(--page) }
time { white-space: nowrap } h1 + .dim, .tiles .dim { font-size: .875rem }
.contents { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: .5rem 0 -.75rem; font-size: .875rem } .contents a { padding: .5rem 0 }
.prose { white-space: pre-line }
button, input, select, .button { font: inherit; min-height: 2.75rem; padding: .55rem .7rem; border: 1px solid var(--dim);
  border-radius: 6px; background: var(--page); color: var(--ink) }
button { cursor: pointer }
.button, main button { display: inline-block; background: var(--link); border-color: var(--link); color: var(--page); font-weight: 600; text-decoration: none }
.fields { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: .6rem; align-items: end; margin: 1rem 0 }
.fields input, .fields select { width: 100%; height: 2.75rem; display: block }
.login { grid-template-columns: minmax(0, 22rem) }
.rows { list-style: none; padding: 0 } .rows > li { padding: .6rem 0; border-top: 1px solid var(--line) }
.rows p { margin: .1rem 0 } .rows .dim { font-size: .9rem }
.timeline { list-style: none; padding: 0 } .timeline li { display: grid; grid-template-columns: auto 1fr; gap: .75rem; padding: .15rem 0 }
.timeline time { color: var(--dim); font-variant-numeric: tabular-nums }
.facts { display: grid; grid-template-columns: fit-content(45%) 1fr; gap: .2rem 1rem } dt { color: var(--dim); overflow-wrap: break-word } dd { margin: 0 }
p.paging { margin: 0 } .paging { display: flex; gap: 1.5rem } .paging a { padding: .65rem 0 }
.wide { overflow-x: auto; margin: .5rem 0 }
table { border-collapse: collapse; width: 100%; font-size: .875rem; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { text-align: left; padding: .4rem .8rem .4rem 0; border-top: 1px solid var(--line); white-space: nowrap }
tbody th { position: sticky; left: 0; background: var(--page); max-width: 40vw; overflow: hidden; text-overflow: ellipsis }
.tiles, .plots { display: grid; gap: .6rem; grid-template-columns: repeat(2, 1fr) }
@media (min-width: 44rem) { .tiles { grid-template-columns: repeat(4, 1fr) } }
.tiles > div { padding: .6rem .8rem; background: var(--panel); border-radius: 6px }
.tiles dd { line-height: 1.3 } .tiles b { font-size: 1.5rem; display: block }
.plots { gap: 1.5rem 3rem; grid-template-columns: repeat(auto-fit, minmax(min(100%, 24rem), 1fr)) }
figure { margin: 0 } figcaption { font-weight: 600 }
svg { display: block; width: 100%; max-width: 28rem; font-size: 12px }
svg text { fill: var(--ink) } svg .dim { fill: var(--dim) } svg .mark { fill: var(--tone, var(--dim)) }
svg .name { font-family: ui-monospace, Menlo, Consolas, monospace }
svg .edge { fill: none; stroke: var(--faint) } svg .node { fill: var(--panel); stroke: var(--tone, var(--faint)) }
.series-0 { fill: var(--link) } .series-1 { fill: var(--faint) } .series-2 { fill: var(--page); stroke: var(--dim) }
`;
