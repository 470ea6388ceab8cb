import { html } from 'hono/html';
import type { Html } from './parts.js';

interface Bar {
  label: string;
  /** Stacked from the axis up. Empty when unknown, which is not 0. */
  parts: number[];
  /** The same in words. */
  text: string;
}

const [WIDTH, LEFT, TOP, FLOOR] = [328, 50, 10, 110];
const MAX_BAR_WIDTH = 32;

/** Bars from zero. The parts of a stack differ in lightness and outline, so hue is not needed. */
export function plot(
  title: string,
  bars: Bar[],
  format: (value: number) => string,
  legend: string[] = [],
): Html {
  const sum = (parts: number[]) => parts.reduce((total, part) => total + part, 0);
  const most = Math.max(0, ...bars.map(({ parts }) => sum(parts)));
  const step = (WIDTH - LEFT) / bars.length;
  const width = Math.min(MAX_BAR_WIDTH, step * 0.75);
  const barHeight = (value: number) => (most === 0 ? 0 : (value / most) * (FLOOR - TOP));
  const at = (value: number) => value.toFixed(1);
  const stack = ({ label, parts, text }: Bar, index: number) =>
    html`<g
      ><title>${label}: ${text}</title>${parts.map((value, series) => {
        // A known zero is a sliver, to distinguish it from a gap.
        const height = Math.max(barHeight(value), parts.length === 1 ? 2 : 0);
        const y = FLOOR - barHeight(sum(parts.slice(0, series))) - height;
        return (
          height > 0 &&
          html`<rect
            class="series-${series}"
            x="${at(LEFT + step * (index + 0.5) - width / 2)}"
            y="${at(y)}"
            width="${at(width)}"
            height="${at(height)}"
          />`
        );
      })}</g
    >`;
  const tick = (y: number, value: number) =>
    html`<path class="edge" stroke-width=".5" d="M${LEFT} ${y}H${WIDTH}" /><text
        class="dim"
        x="${LEFT - 5}"
        y="${y + 4}"
        text-anchor="end"
        >${format(value)}</text
      >`;
  const key = (name: string, series: number) =>
    html`<rect
        class="series-${series}"
        x="${LEFT + series * 92}"
        y="${FLOOR + 27}"
        width="10"
        height="10"
      /><text x="${LEFT + series * 92 + 14}" y="${FLOOR + 36}">${name}</text>`;
  const dates =
    bars.length === 1
      ? html`<text class="dim" x="${LEFT + step / 2}" y="${FLOOR + 16}" text-anchor="middle"
          >${bars[0]?.label}</text
        >`
      : html`<text class="dim" x="${LEFT}" y="${FLOOR + 16}">${bars[0]?.label}</text
          ><text class="dim" x="${WIDTH}" y="${FLOOR + 16}" text-anchor="end">${bars.at(-1)?.label}</text>`;
  const picture = html`<svg
    viewBox="0 0 ${WIDTH} ${FLOOR + (legend.length > 0 ? 42 : 22)}"
    role="img"
    aria-label="${title}. The table by period has the figures."
  >
    ${[most > 0 && tick(TOP, most), tick(FLOOR, 0), bars.map(stack), dates, legend.map(key)]}
  </svg>`;
  return html`<figure>
    <figcaption>${title}</figcaption>
    ${bars.some(({ parts }) => parts.length > 0) ? picture : html`<p class="dim">Not known yet.</p>`}
  </figure>`;
}
