// `npm run reference` writes the generated parts of docs/reference/ and the JSON Schema for job files.
import fs from 'node:fs';
import path from 'node:path';
import { commandSections } from './commands';
import { jobFileSchema, jobSections, settingsSections } from './schemas';
import { variablesSection } from './variables';

export const SCHEMA_FILE = 'job.schema.json';

/** By its path from `root`, each page as it should be. Throws if something has no description. */
export function referencePages(root: string): Record<string, string> {
  const sectionsByPage = {
    'docs/reference/commands.md': commandSections(),
    'docs/reference/job-file.md': jobSections(),
    'docs/reference/settings.md': { ...settingsSections(), variables: variablesSection() },
  };
  return Object.fromEntries(
    Object.entries(sectionsByPage).map(([page, sections]) => [
      page,
      filled(fs.readFileSync(path.join(root, page), 'utf8'), sections),
    ]),
  );
}

/** Replaces what stands between `<!--generated:NAME-->` and `<!--end-->`, for each section. */
function filled(page: string, sections: Readonly<Record<string, string>>): string {
  return Object.entries(sections).reduce((text, [name, content]) => {
    const place = new RegExp(`(?<=<!--generated:${name}-->)[^]*?(?=<!--end-->)`);
    if (!place.test(text)) throw new Error(`No page has a place for the section ${name}.`);
    return text.replace(place, () => `\n\n${content}\n\n`);
  }, page);
}

if (require.main === module) {
  const files = { ...referencePages(process.cwd()), [SCHEMA_FILE]: JSON.stringify(jobFileSchema()) };
  for (const [file, text] of Object.entries(files)) fs.writeFileSync(file, text);
}
