import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { midwatch } from '../support/cli.js';
import { tempDir } from '../support/repo.js';
import { loadConfig, parsePolicy, runSpecSchema } from './internals.js';
import { checkoutOf } from './project.js';
import { RELEASES } from './releases.js';

describe.each(RELEASES)('the files of $version', (release) => {
  const verify = (record: string, ...flags: string[]) =>
    midwatch(['verify', 'record.json', '--json', ...flags], { cwd: tempDir({ 'record.json': record }) });

  it.each(release.list('records'))('%s verifies, with its digest and verdict', async (file) => {
    const { digest, verdict } = release.json(file);
    const result = await verify(release.text(file), '--digest', digest);
    expect(result.json()).toMatchObject({ is_intact: true, altered: [], digest, verdict });
    expect(result.code).toBe(0);
  });

  it("a record's patch is still what lies between its commits", async () => {
    const result = await verify(release.text('records/check.json'), '--repo', checkoutOf(release).dir);
    expect(result.json()).toMatchObject({ is_intact: true, unchecked: [] });
  });

  it.each([
    ['verdict', /"verdict":"needs_human"(?=,"version")/, '"verdict":"pass"'],
    ['evidence', /(?<="facts":.*?"rows":)\d+/, '7'],
    ['event', /(?<="at":")\d{4}/, '1999'],
  ])('a record with another %s does not verify', async (part, from, to) => {
    const result = await verify(release.text('records/check.json').replace(from, to));
    expect(result.json()).toMatchObject({
      is_intact: false,
      altered: expect.arrayContaining([expect.stringMatching(new RegExp(part, 'i'))]),
    });
    expect(result.code).toBe(1);
  });

  it.each(release.list('run-specs'))('%s parses, and loses nothing', (file) => {
    expect(runSpecSchema.parse(release.json(file))).toMatchObject(release.json(file));
  });

  it('midwatch validate accepts the configuration, workflows and policy', async () => {
    const result = await midwatch(['validate', '--json'], { cwd: release.path('config') });
    expect(result.json()).toMatchObject({ valid: true, policies: [release.path('config/policy.yml')] });
    expect(result.code).toBe(0);
  });

  it('midwatch.json and the workflows load with their values', async () => {
    const config = await loadConfig(release.path('config'));
    const { $schema: _, ...settings } = release.json('config/midwatch.json');
    expect(config).toMatchObject(settings);
    for (const file of release.list('config/workflows')) {
      const { $schema: _, ...workflow } = release.json(file);
      expect(config.workflows.find(({ name }) => name === workflow.name)).toMatchObject(workflow);
    }
  });

  it('a midwatch.json with only the required keys loads with the same defaults', async () => {
    const config = await loadConfig(release.path('defaults/midwatch.json'));
    const { workflows, ...settings } = release.json('defaults/loaded.json');
    expect(config).toMatchObject(settings);
    for (const workflow of workflows)
      expect(config.workflows.find(({ name }) => name === workflow.name)).toMatchObject(workflow);
  });

  it.each(['config/policy.yml', 'defaults/policy.yml'])('%s loads with its values', (file) => {
    const { budget, rules } = parse(release.text(file));
    expect(parsePolicy(release.text(file), file)).toMatchObject({
      budget,
      rules: rules.map((rule: { when: unknown }) =>
        typeof rule.when === 'string' ? { ...rule, when: { condition: rule.when } } : rule,
      ),
    });
  });
});
