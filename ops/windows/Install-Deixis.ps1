#Requires -Version 5.1
<#
.SYNOPSIS
Installs Deixis on a lab PC, opens the firewall for it, and starts it whenever you log on.

.DESCRIPTION
Run it from a clone, in a PowerShell opened as administrator by the account that records. Running it
again upgrades. It has never been run on Windows itself; see docs/windows.md.

.EXAMPLE
.\ops\windows\Install-Deixis.ps1 -Rig rig.toml

.EXAMPLE
.\ops\windows\Install-Deixis.ps1 -Rig rig.toml -HubAddress 192.168.1.10
#>
[CmdletBinding(SupportsShouldProcess, DefaultParameterSetName = 'Install')]
param(
    # The rig file. It stays where it is, so edit it there.
    [Parameter(Mandatory, ParameterSetName = 'Install')] [string] $Rig,
    # This PC's address in the lab, if it is to run the hub too.
    [Parameter(ParameterSetName = 'Install')] [ValidatePattern('^[A-Za-z0-9.-]+$')] [string] $HubAddress,
    [Parameter(ParameterSetName = 'Install')] [ValidateRange(1, 65535)] [int] $Port = 8420,
    # Let the hub speak plain HTTP. Only for a closed network.
    [Parameter(ParameterSetName = 'Install')] [switch] $PlainHttp,
    # Ask for another token, in place of the one that this PC has.
    [Parameter(ParameterSetName = 'Install')] [switch] $NewToken,
    # Run the hub alone, on a PC that has no devices.
    [Parameter(ParameterSetName = 'Install')] [switch] $NoAgents,
    # As the rig file names this PC, if not by its host name.
    [Parameter(ParameterSetName = 'Install')] [ValidatePattern('^[^"]*[^"\\]$')] [string] $Pc,
    [Parameter(ParameterSetName = 'Install')] [string] $Python = 'python',
    # Holds the environment, the spool and the hub's data.
    [string] $Folder = (Join-Path $env:LOCALAPPDATA 'Deixis'),
    # Removes the tasks and firewall rules. The folder is kept, since it holds recordings.
    [Parameter(Mandatory, ParameterSetName = 'Uninstall')] [switch] $Uninstall
)

Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'

function Invoke-Checked([string] $Failure, [string] $Program, [string[]] $Arguments) {
    & $Program @Arguments
    if ($LASTEXITCODE) { throw $Failure }
}

function Get-Autostart {
    Get-ScheduledTask -TaskPath '\Deixis\' -ErrorAction SilentlyContinue
}

function Remove-Autostart {
    foreach ($task in Get-Autostart) {
        Unregister-ScheduledTask -TaskPath '\Deixis\' -TaskName $task.TaskName -Confirm:$false
    }
    Remove-NetFirewallRule -Group 'Deixis' -ErrorAction SilentlyContinue
}

function Add-Autostart([string] $Name, [string] $Program, [string] $Arguments) {
    $user = "$env:USERDOMAIN\$env:USERNAME"
    # Left to its defaults, a task runs below normal priority, ends after three days, and stops on
    # battery. At log-on and not at boot, since sound cards and SteamVR belong to a user's session.
    $settings = New-ScheduledTaskSettingsSet -Priority 4 -ExecutionTimeLimit ([TimeSpan]::Zero) `
        -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries `
        -RestartCount 99 -RestartInterval (New-TimeSpan -Minutes 1)
    Register-ScheduledTask -TaskPath '\Deixis\' -TaskName $Name -Settings $settings `
        -Action (New-ScheduledTaskAction -Execute $Program -Argument $Arguments -WorkingDirectory $Folder) `
        -Trigger (New-ScheduledTaskTrigger -AtLogOn -User $user) `
        -Principal (New-ScheduledTaskPrincipal -UserId $user -LogonType Interactive) | Out-Null
    Start-ScheduledTask -TaskPath '\Deixis\' -TaskName $Name
}

function Add-FirewallRule([string] $Name, [hashtable] $Match) {
    # Windows calls a network without a router public, and a lab's often has none.
    New-NetFirewallRule -Group 'Deixis' -DisplayName "Deixis $Name" -Direction Inbound -Action Allow `
        -Profile Any -RemoteAddress LocalSubnet @Match | Out-Null
}

function Test-Administrator {
    # This harmless listing of drivers fails for anybody else.
    $ErrorActionPreference = 'Continue'
    fltmc 2>&1 | Out-Null
    $LASTEXITCODE -eq 0
}

if (-not $WhatIfPreference -and -not (Test-Administrator)) {
    throw 'Firewall rules need an administrator. Open PowerShell with "Run as administrator".'
}
if (Get-Autostart | Where-Object State -EQ 'Running') {
    throw 'Deixis is running. Make sure that nobody is recording, and press Ctrl-C in its windows.'
}
if ($Uninstall) {
    if ($PSCmdlet.ShouldProcess('this PC', "Remove Deixis's tasks and firewall rules")) { Remove-Autostart }
    return
}

if (-not (Test-Path -LiteralPath $Rig -PathType Leaf)) { throw "There is no rig file $Rig. Copy the hub's here." }
if ($NoAgents -and -not $HubAddress) { throw '-NoAgents leaves nothing to run. Give -HubAddress too.' }
$Rig = (Resolve-Path -LiteralPath $Rig).ProviderPath
$Folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Folder)
$source = Split-Path -Parent (Split-Path -Parent $PSScriptRoot)
if (-not $PSCmdlet.ShouldProcess($Folder, 'Install Deixis, with firewall rules and autostart')) { return }

$token = if (-not $NewToken) { $env:DEIXIS_TOKEN }
if (-not $token -and $HubAddress) { $token = [guid]::NewGuid().ToString('N') }
if (-not $token) { $token = Read-Host "This PC's own token (make it on the hub's Access page, with the role agent)" }
$env:DEIXIS_TOKEN = $token.Trim()
if (-not $env:DEIXIS_TOKEN) { throw "The agents need a token. Make one on the hub's Access page." }

$environment = Join-Path $Folder 'environment'
$scripts = Join-Path $environment 'Scripts'
$ownPython, $deixis = (Join-Path $scripts 'python.exe'), (Join-Path $scripts 'deixis.exe')
Invoke-Checked 'Deixis needs Python 3.11 or later. Install it from python.org, or name it with -Python.' `
    $Python @('-c', 'import sys; sys.exit(sys.version_info < (3, 11))')
Invoke-Checked "Python could not make an environment in $environment." $Python @('-m', 'venv', $environment)
# A capture PC needs only the agents, without the hub's libraries.
$package = if ($HubAddress) { $source } else { Join-Path $source 'capture_agents' }
$install = @('-m', 'pip', 'install', '-c', (Join-Path $source 'constraints.txt'), $package)
$advice = 'Check that this PC reaches the internet.'
$wheels = Join-Path (Join-Path $source 'offline') 'wheels'
if (Test-Path -LiteralPath $wheels) {
    $install += '--no-index', '--find-links', $wheels
    $advice = "Pack again with this PC's version of Python in --windows-python."
}
Invoke-Checked "pip could not install Deixis. $advice" $ownPython $install

$agents = @('rig', 'start', $Rig)
if ($Pc) { $agents += '--pc', $Pc }
# The hub's own token has no fingerprint, and needs none on the hub's PC.
if ($HubAddress) { $agents += '--hub', "http://127.0.0.1:$Port" }
if (-not $NoAgents) { Invoke-Checked 'Correct the rig file, and run this again.' $deixis ($agents + '--dry-run') }

# In the account's environment, and not on a command line, where every user could read it.
[Environment]::SetEnvironmentVariable('DEIXIS_TOKEN', $env:DEIXIS_TOKEN, 'User')
# An environment's python.exe only launches the real one, and that is what the firewall sees.
$program = & $ownPython -c 'import sys; print(sys._base_executable)'
Remove-Autostart
if ($HubAddress) {
    Add-FirewallRule 'hub' @{ Protocol = 'TCP'; LocalPort = $Port }
    Add-Autostart 'Hub' $deixis "serve --rig `"$Rig`" --address $HubAddress --port $Port$(if ($PlainHttp) { ' --plain-http' })"
    Write-Output "Sign in on this PC: http://127.0.0.1:$Port/?token=$([uri]::EscapeDataString($env:DEIXIS_TOKEN))"
    Write-Output 'There, on the Access page, make a token for each other PC and each person.'
}
if (-not $NoAgents) {
    # By program, since Motive's unicast frames come to a port that changes at every start.
    Add-FirewallRule 'agents' @{ Protocol = 'UDP'; Program = $program }
    Add-Autostart 'Agents' $deixis (($agents | ForEach-Object { "`"$_`"" }) -join ' ')
}
Write-Output "Installed. Check the rig with: & '$deixis' rig check '$Rig'$(if ($HubAddress) { " --hub http://127.0.0.1:$Port" })"
