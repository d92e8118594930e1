export { endProcesses, TAG_VARIABLE } from './process-table';
