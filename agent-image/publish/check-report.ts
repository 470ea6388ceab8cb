import type { Proof } from '../../lib/contracts/proof.js';
import { proofActionPassage } from '../../lib/summary/proof.js';
import { blocks } from '../../lib/util/markdown.js';
import { compatibility, driftSection } from './consumer-sections.js';
import { firstScreen, preparationScripts, type Section } from './first-screen.js';
import { MarkdownBudget } from './markdown-budget.js';
import { proofDetail } from './proof-sections.js';

/** The proof of anyone's change, as Markdown. `opening` follows the verdict, and `closing` what to do. */
export function checkMarkdown(
  proof: Proof,
  budget = new MarkdownBudget(),
  { opening = [], closing = [] }: { opening?: Section[]; closing?: Section[] } = {},
): string {
  const action = {
    ...proofActionPassage(proof),
    rest: proof.compat?.patch ? ['Compatibility views are offered below.'] : [],
    after: proof.verdict === 'block' ? undefined : preparationScripts(proof, budget),
  };
  return blocks(
    firstScreen(proof, opening, [action, ...closing]),
    proofDetail(proof, budget),
    driftSection(proof, budget),
    compatibility(proof, budget),
  );
}
