# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_ocm_global_optspecs
    string join \n state-dir= profile= all-profiles agent= json q/quiet scheduled= h/help V/version
end

function __fish_ocm_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_ocm_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_ocm_using_subcommand
    set -l cmd (__fish_ocm_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c ocm -n "__fish_ocm_needs_command" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_needs_command" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_needs_command" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_needs_command" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_needs_command" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_needs_command" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_needs_command" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_needs_command" -s V -l version -d 'Print version'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "scan" -d 'Show the sessions, largest first, and what cleanup and archive would do'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "cleanup" -d 'Back up, then trim and slim sessions'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "archive" -d 'Move idle sessions and leftover files out of the way, losslessly'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "restore" -d 'Bring back a session, or undo a run'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "stats" -d 'Show where the bytes, tokens, money and time go'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "doctor" -d 'Find broken sessions and doomed cron jobs, and repair them with --fix'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "search" -d 'Find what was said, also where it has been trimmed, reset or archived'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "show" -d 'Read or export a conversation, trimmed parts included'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "forget" -d 'List the stored copies of a conversation, and delete them for good with --yes'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "health" -d 'Check the gateway, and restart it when it stays down'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "schedule" -d 'Look after the sessions unattended, through cron, a systemd timer or a loop'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "plugin" -d 'Let the gateway do ocm\'s writing, on any OpenClaw release'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "completions" -d 'Print completions for a shell'
complete -c ocm -n "__fish_ocm_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand scan" -s a -l all -d 'Show every session, not only the largest'
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand scan" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand scan" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand scan" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l keep -d 'Keep the newest N messages' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l max-tokens -d 'Keep the newest messages that fit in about N tokens, such as 50000 or 50k' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l slim -d 'Shorten tool output, and remove images and bulky details; drops no message' -r -f -a "normal\t'Tool output to about 1,000 bytes, strings in tool arguments to 8,000'
aggressive\t'Tool output to one line, strings in tool arguments to 500 bytes'"
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l rewind -d 'Take the newest N turns out of the named session' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l redact-text -d 'Mask this text in the whole transcript; may be repeated' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l min-size -d 'Only sessions of at least this size, such as 500kB or 2MB' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l idle -d 'Only sessions that have been quiet for this long, such as 5m' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l job -d 'The session that this cron job is bound to, by the job\'s name or id; may be repeated' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l due-within -d 'The sessions of the enabled cron jobs that run within this span, such as 15m' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l wait -d 'How long to wait for a session in mid-turn before skipping it' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l queue -d 'How long to wait for another ocm to finish' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l backup-dir -d 'Where backups are kept [default: <state>/ocm/backups]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l notify -d 'Send news to telegram:CHAT_ID[:topic:N] or a webhook\'s URL [default: `notify` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l shed -d 'Drop silent turns and failed replies, and slim all but the newest 6,000 tokens'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l no-digest -d 'Trim without keeping a digest of what people typed'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l redact -d 'Mask keys and tokens in the whole transcript'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -s v -l verbose -d 'Print each digest'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -s n -l dry-run -d 'Report what would happen, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l no-notify -d 'Send nothing, whatever the config says'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand cleanup" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l threshold -d 'Take what has been idle for longer than this: days, or an age such as 36h [default: 7]' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l grep -d 'With --list: only what holds this text, in any letter case' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l purge -d 'Archive nothing; delete backups older than AGE, such as 90d' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l wait -d 'How long to wait for a session in mid-turn before skipping it' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l queue -d 'How long to wait for another ocm to finish' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l backup-dir -d 'Where backups are kept [default: <state>/ocm/backups]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l notify -d 'Send news to telegram:CHAT_ID[:topic:N] or a webhook\'s URL [default: `notify` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l no-compress -d 'Leave plain files in the archive'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l list -d 'Show what the archive holds'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l include-archives -d 'With --purge: also delete what was archived that long ago'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l no-dry-run -d 'Act, even though cron/jobs/session-archive.json asks for a dry run'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -s n -l dry-run -d 'Report what would happen, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l no-notify -d 'Send nothing, whatever the config says'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand archive" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l run -d 'Undo this run, or the `last` that changed something; with SESSION, only for that' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l grep -d 'With --list: only what holds this text, in any letter case' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l to -d 'Write a copy there and change nothing else; a folder, for more than one' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l wait -d 'How long to wait for a session in mid-turn before skipping it' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l queue -d 'How long to wait for another ocm to finish' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l backup-dir -d 'Where backups are kept [default: <state>/ocm/backups]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l list -d 'Show what can be restored'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l replace -d 'Where the chat has begun a new session, archive that and bring back the old one'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l force -d 'Go ahead where the gateway would hold up other chats for over 5 seconds'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -s n -l dry-run -d 'Report what would happen, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand restore" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l since -d 'Count tokens, cost and job runs from this date, or this long ago: 2027-01-31, 7d, 36h' -r
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l show -d 'Show these parts in full instead of the overview' -r -f -a "cost\t'The dearest conversations, cost by kind of token, and the largest tool results'
bytes\t'The whole state folder, by place, agent, kind, tool and database table'
sessions\t'Size, context, turns, pace and growth'
usage\t'Tokens and cost by day, model, source and agent'
jobs\t'Target, session, durations and timeouts'
all\t'All five'"
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l top -d 'Rows in each list; 0 for all [default: 20 with --show, else what fits one screen]' -r
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l sort -d 'The order of the sessions, highest or newest first' -r -f -a "size\t''
cost\t''
tokens\t''
context\t''
growth\t''
failed\t''
active\t''"
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand stats" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand stats" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand stats" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l job -d 'Check one cron job before it runs, by its name or id' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l max-tokens -d 'The most tokens that the job\'s session may hold [default: `job_budgets` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l wait -d 'How long to wait for a session in mid-turn before skipping it' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l queue -d 'How long to wait for another ocm to finish' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l backup-dir -d 'Where backups are kept [default: <state>/ocm/backups]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l notify -d 'Send news to telegram:CHAT_ID[:topic:N] or a webhook\'s URL [default: `notify` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -s a -l all -d 'List every finding, also where there are many of one kind'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l fix -d 'Repair transcripts, dead locks and indexes; `ocm restore` undoes it'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l isolate -d 'Also move bound jobs to isolated sessions, through `openclaw cron edit`'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -s n -l dry-run -d 'Report what would happen, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l no-notify -d 'Send nothing, whatever the config says'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand doctor" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand search" -l session -d 'Only this chat, or by its id this one session' -r
complete -c ocm -n "__fish_ocm_using_subcommand search" -l limit -d 'How many hits to print' -r
complete -c ocm -n "__fish_ocm_using_subcommand search" -l since -d 'Only messages from this date or age on, such as 2027-01-31 or 7d' -r
complete -c ocm -n "__fish_ocm_using_subcommand search" -l backup-dir -d 'Where backups are kept, if they have been moved' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand search" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand search" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand search" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand search" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand search" -l tools -d 'Include tool calls, their output, and OpenClaw\'s own prompts'
complete -c ocm -n "__fish_ocm_using_subcommand search" -l reveal -d 'Do not mask keys and tokens'
complete -c ocm -n "__fish_ocm_using_subcommand search" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand search" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand search" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand search" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand show" -l around -d 'Only this message, and five on either side' -r
complete -c ocm -n "__fish_ocm_using_subcommand show" -l last -d 'Only the newest N messages' -r
complete -c ocm -n "__fish_ocm_using_subcommand show" -l since -d 'Only messages from this date or age on, such as 2027-01-31 or 7d' -r
complete -c ocm -n "__fish_ocm_using_subcommand show" -l backup-dir -d 'Where backups are kept, if they have been moved' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand show" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand show" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand show" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand show" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand show" -l tools -d 'Include tool calls, their output, and OpenClaw\'s own prompts'
complete -c ocm -n "__fish_ocm_using_subcommand show" -l reveal -d 'Do not mask keys and tokens'
complete -c ocm -n "__fish_ocm_using_subcommand show" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand show" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand show" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand show" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l queue -d 'How long to wait for another ocm to finish' -r
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l backup-dir -d 'Where backups are kept, if they have been moved' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l yes -d 'Delete them for good; without this they are only listed'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -s n -l dry-run -d 'Only list them, even with --yes'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand forget" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand health" -l url -d 'Check this address instead of the local gateway' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l space -d 'Check this Hugging Face Space instead (HF_TOKEN, HF_ENDPOINT)' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l recover -d 'Restart the service once it has been bad for longer than --after' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l after -d 'How long it must have been bad, counted across runs [default: 10m]' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l confirm -d 'How long to wait for it to come back after a restart [default: 1m]' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l timeout -d 'How long to wait for an answer' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l notify -d 'Send news to telegram:CHAT_ID[:topic:N] or a webhook\'s URL [default: `notify` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand health" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand health" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand health" -l dry-run -d 'Say whether it would restart, and do not'
complete -c ocm -n "__fish_ocm_using_subcommand health" -l no-notify -d 'Send nothing, whatever the config says'
complete -c ocm -n "__fish_ocm_using_subcommand health" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand health" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand health" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand health" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l with -d 'What calls --run [default: cron, or systemd where there is no cron]' -r -f -a "cron\t''
systemd\t''"
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l every -d 'Repeat --run at this interval until stopped' -r
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l max-tokens -d 'Keep the sessions of cron jobs within N tokens' -r
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l notify -d 'Have the runs report to telegram:CHAT_ID[:topic:N] [default: `notify` in the config]' -r
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l install -d 'Have cron or a systemd timer call --run, in place of what was installed for this state folder'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l remove -d 'Take out this state folder\'s crontab lines and timer'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l status -d 'Show what is installed, and each task\'s last and next run'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l run -d 'Do the tasks that are due or were missed; silent when all is well'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l once -d 'Marks one of the runs that --every starts'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l test -d 'Send a trial message to each notification target, and ping the monitor'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l health -d 'Add a health check every 30 minutes'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l recover -d 'Add the health check, and let it restart a service that stays down'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l window -d 'Clean a cron job\'s session just before the job, even where the config turns that off'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l dry-run -d 'Say what --install, --remove or --run would do, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand schedule" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -s n -l dry-run -d 'Report what would happen, and change nothing'
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand plugin" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l state-dir -d 'OpenClaw\'s state folder [default: the one OpenClaw would use]' -r -F
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l profile -d 'Use ~/.openclaw-NAME' -r
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l agent -d 'Cover only this agent' -r
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l scheduled -d 'Marks a crontab line as ocm\'s, and records how its run went' -r -f -a "health\t''
window\t'Cleans the sessions of jobs that are about to run'
idle\t'Cleans the sessions that have gone quiet'
archive\t''
cleanup\t''
doctor\t''
summary\t''"
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l all-profiles -d 'Cover every profile in the home folder'
complete -c ocm -n "__fish_ocm_using_subcommand completions" -l json -d 'Print one JSON object'
complete -c ocm -n "__fish_ocm_using_subcommand completions" -s q -l quiet -d 'Print nothing unless something failed or needs attention'
complete -c ocm -n "__fish_ocm_using_subcommand completions" -s h -l help -d 'Print help'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "scan" -d 'Show the sessions, largest first, and what cleanup and archive would do'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "cleanup" -d 'Back up, then trim and slim sessions'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "archive" -d 'Move idle sessions and leftover files out of the way, losslessly'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "restore" -d 'Bring back a session, or undo a run'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "stats" -d 'Show where the bytes, tokens, money and time go'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "doctor" -d 'Find broken sessions and doomed cron jobs, and repair them with --fix'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "search" -d 'Find what was said, also where it has been trimmed, reset or archived'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "show" -d 'Read or export a conversation, trimmed parts included'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "forget" -d 'List the stored copies of a conversation, and delete them for good with --yes'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "health" -d 'Check the gateway, and restart it when it stays down'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "schedule" -d 'Look after the sessions unattended, through cron, a systemd timer or a loop'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "plugin" -d 'Let the gateway do ocm\'s writing, on any OpenClaw release'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "completions" -d 'Print completions for a shell'
complete -c ocm -n "__fish_ocm_using_subcommand help; and not __fish_seen_subcommand_from scan cleanup archive restore stats doctor search show forget health schedule plugin completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
