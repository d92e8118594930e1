export { SupervisorLink } from './commands';
