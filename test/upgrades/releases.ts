import fs from 'node:fs';
import path from 'node:path';
import { historiesIn } from '../../scripts/record/histories';
import { releasesIn } from '../../scripts/record/releases';

export const ROOT = path.join(__dirname, '../..');

export const VERSIONS = fs.readdirSync(releasesIn(ROOT)).filter((name) => !name.startsWith('.'));

export const recorded = (version: string, name: string) =>
  fs.readFileSync(path.join(releasesIn(ROOT), version, name), 'utf8');

export const scenariosOf = (version: string) => fs.readdirSync(path.join(releasesIn(ROOT), version, 'histories'));

export const runsOf = (version: string, scenario: string) => historiesIn(recorded(version, `histories/${scenario}`));

export const valuesIn = ({ payloads }) => payloads.map(({ data }) => JSON.parse(Buffer.from(data).toString()));

export const startOf = ({ history }) => history.events[0].workflowExecutionStartedEventAttributes;
