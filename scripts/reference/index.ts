// `npm run reference` writes the generated parts of docs/reference/ and the JSON Schema for job files.
import fs from 'node:fs';
import path from 'node:path';
import { BUILT_IN } from '../../src/engines/model/profiles';
import { commandSections } from './commands';
import { code, filled, table } from './markdown';
import { jobFileSchema, jobSections, settingsSection } from './schemas';
import { variablesSection } from './variables';

export const SCHEMA_FILE = 'job.schema.json';

/** By its path from `root`, each page as it should be. Throws if something has no description. */
export function referencePages(root: string): Record<string, string> {
  const sectionsByPage = {
    'docs/reference/commands.md': commandSections(),
    'docs/reference/job-file.md': jobSections(),
    'docs/reference/settings.md': { settings: settingsSection(), models: modelTable(), variables: variablesSection() },
  };
  return Object.fromEntries(
    Object.entries(sectionsByPage).map(([page, sections]) => [
      page,
      filled(fs.readFileSync(path.join(root, page), 'utf8'), sections),
    ]),
  );
}

/** Models with the same figures share a row. */
function modelTable(): string {
  const namesByFigures = new Map<string, string[]>();
  for (const [name, { prices }] of BUILT_IN) {
    const figures = [prices?.input, prices?.output, prices?.cacheRead].join();
    namesByFigures.set(figures, [...(namesByFigures.get(figures) ?? []), name]);
  }
  const rows = [...namesByFigures].map(([figures, names]) => [names.map(code).join(', '), ...figures.split(',')]);
  return table(['`claude-…`', 'Input', 'Output', 'Cache read'], rows);
}

if (require.main === module) {
  const files = { ...referencePages(process.cwd()), [SCHEMA_FILE]: JSON.stringify(jobFileSchema()) };
  for (const [file, text] of Object.entries(files)) fs.writeFileSync(file, text);
}
