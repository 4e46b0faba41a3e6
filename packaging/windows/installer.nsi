; The per-user installer. The build defines VERSION, VERSION_NUMBERS, BUNDLE, WORK, OUTPUT,
; COMPRESSOR, SIZE_KIB and, to sign, SIGNER.

Target amd64-unicode
SetCompressor /SOLID ${COMPRESSOR}
!if ${COMPRESSOR} == lzma
    SetCompressorDictSize 32
!endif
RequestExecutionLevel user
ManifestDPIAware true
AllowSkipFiles off

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define CLASSES "Software\Classes"
!define MODEL_VERB "${CLASSES}\SystemFileAssociations\.gguf\shell\Loadscope"
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Loadscope"
!define WINDOW "$INSTDIR\loadscope-gui.exe"
!define OPEN_COMMAND '"${WINDOW}" "%1"'
!define OLDEST_BUILD 17763 ; Windows 10, version 1809
!define EXIT_STILL_RUNNING 3
!define SHCNE_ASSOCCHANGED 0x08000000

Name Loadscope
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Loadscope"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" InstallLocation
BrandingText "Loadscope ${VERSION}"

VIProductVersion ${VERSION_NUMBERS}
VIAddVersionKey ProductName Loadscope
VIAddVersionKey ProductVersion ${VERSION}
VIAddVersionKey FileVersion ${VERSION}
VIAddVersionKey FileDescription "Loadscope Setup"
VIAddVersionKey LegalCopyright "MIT licence"

!ifdef SIGNER
    !uninstfinalize '"${SIGNER}" "%1"' = 0
!endif

!define MUI_ICON "${WORK}/loadscope.ico"
!define MUI_UNICON "${WORK}/loadscope.ico"
!define MUI_WELCOMEFINISHPAGE_BITMAP "${WORK}/banner.bmp"
!define MUI_COMPONENTSPAGE_NODESC
!define MUI_FINISHPAGE_RUN "${WINDOW}"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Loadscope will be removed. Your saved runs and settings stay, \
    in $LOCALAPPDATA\Loadscope."
!insertmacro MUI_PAGE_COMPONENTS
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Windows refuses to open a running program for writing.
!macro WaitUntilClosed program
    ${DoWhile} ${FileExists} "${program}"
        ClearErrors
        FileOpen $9 "${program}" a
        ${IfNot} ${Errors}
            FileClose $9
            ${Break}
        ${EndIf}
        ${If} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION \
                "Loadscope is running. Close it, then choose Retry." /SD IDCANCEL IDCANCEL`
            SetErrorLevel ${EXIT_STILL_RUNNING}
            Abort "Loadscope is running. Nothing was changed."
        ${EndIf}
    ${Loop}
!macroend

!macro RequireClosed folder
    !insertmacro WaitUntilClosed "${folder}\loadscope-gui.exe"
    !insertmacro WaitUntilClosed "${folder}\loadscope.exe"
!macroend

!macro AnnounceFileTypes
    System::Call "shell32::SHChangeNotify(i ${SHCNE_ASSOCCHANGED}, i 0, p 0, p 0)"
!macroend

!macro DescribeFileType id name
    WriteRegStr HKCU "${CLASSES}\${id}" "" "${name}"
    WriteRegStr HKCU "${CLASSES}\${id}\DefaultIcon" "" "${WINDOW},0"
    WriteRegStr HKCU "${CLASSES}\${id}\shell\open\command" "" '${OPEN_COMMAND}'
!macroend

; DeleteRegKey /ifempty spares a key that has subkeys or values.
!macro RemoveIfEmpty key
    DeleteRegKey /ifempty HKCU "${CLASSES}\${key}"
!macroend

; Only the earlier version's own uninstaller knows which files were its own.
Function RemoveEarlierVersion
    ReadRegStr $0 HKCU "${UNINSTALL_KEY}" InstallLocation
    ${If} $0 != ""
    ${AndIf} ${FileExists} "$0\Uninstall.exe"
        !insertmacro RequireClosed $0
        DetailPrint "Removing the earlier version"
        ; With _?= it runs in place, so we can wait for it, and it cannot delete itself.
        ExecWait '"$0\Uninstall.exe" /S _?=$0'
        Delete "$0\Uninstall.exe"
        RMDir $0
    ${EndIf}
FunctionEnd

Function RegisterFileTypes
    !insertmacro DescribeFileType Loadscope.Run "Loadscope run"
    WriteRegStr HKCU "${CLASSES}\.loadscope" "" Loadscope.Run

    ; Two ways to open a model with Loadscope, each marked never to become the default.
    !insertmacro DescribeFileType Loadscope.Model "GGUF model"
    WriteRegNone HKCU "${CLASSES}\Loadscope.Model" AllowSilentDefaultTakeOver
    WriteRegStr HKCU "${CLASSES}\.gguf\OpenWithProgids" Loadscope.Model ""
    WriteRegStr HKCU "${MODEL_VERB}" "" "Open with Loadscope"
    WriteRegStr HKCU "${MODEL_VERB}" Icon "${WINDOW},0"
    WriteRegStr HKCU "${MODEL_VERB}" NeverDefault ""
    WriteRegStr HKCU "${MODEL_VERB}\command" "" '${OPEN_COMMAND}'
    !insertmacro AnnounceFileTypes
FunctionEnd

Function RegisterUninstaller
    WriteUninstaller "$INSTDIR\Uninstall.exe"
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName Loadscope
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion ${VERSION}
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "${WINDOW},0"
    WriteRegStr HKCU "${UNINSTALL_KEY}" Publisher Loadscope
    WriteRegStr HKCU "${UNINSTALL_KEY}" InstallLocation $INSTDIR
    WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\Uninstall.exe"'
    WriteRegStr HKCU "${UNINSTALL_KEY}" QuietUninstallString '"$INSTDIR\Uninstall.exe" /S'
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" EstimatedSize ${SIZE_KIB}
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
FunctionEnd

; Checked first, so that a folder that needs admin rights does not cost the earlier version.
Function RequireWritableFolder
    CreateDirectory $INSTDIR
    ClearErrors
    GetTempFileName $0 $INSTDIR
    ${If} ${Errors}
        MessageBox MB_ICONSTOP "You cannot write to $INSTDIR. Run Setup again and choose a folder \
            of your own." /SD IDOK
        Abort "Nothing was changed."
    ${EndIf}
    Delete $0
FunctionEnd

Section "Loadscope"
    SectionIn RO
    !insertmacro RequireClosed $INSTDIR
    Call RequireWritableFolder
    Call RemoveEarlierVersion
    SetOutPath $INSTDIR
    ; First, so that an installation that runs out of disk can still be removed.
    Call RegisterUninstaller
    File /r "${BUNDLE}/*"
    CreateShortcut "$SMPROGRAMS\Loadscope.lnk" "${WINDOW}"
    Call RegisterFileTypes
SectionEnd

Section /o "Desktop shortcut" DESKTOP_SHORTCUT
    CreateShortcut "$DESKTOP\Loadscope.lnk" "${WINDOW}"
    WriteRegDWORD HKCU "${UNINSTALL_KEY}" DesktopShortcut 1
SectionEnd

Function .onInit
    ${IfNot} ${AtLeastWin10}
    ${OrIfNot} ${AtLeastBuild} ${OLDEST_BUILD}
        MessageBox MB_ICONSTOP "Loadscope needs Windows 10 (version 1809) or later." /SD IDOK
        Abort
    ${EndIf}
    ReadRegDWORD $2 HKCU "${UNINSTALL_KEY}" DesktopShortcut
    ${GetParameters} $0
    ClearErrors
    ${GetOptions} $0 /DESKTOP $1
    ${IfNot} ${Errors}
        !insertmacro SelectSection ${DESKTOP_SHORTCUT}
    ${ElseIf} $2 == 1
    ${AndIf} ${FileExists} "$DESKTOP\Loadscope.lnk"
        !insertmacro SelectSection ${DESKTOP_SHORTCUT}
    ${EndIf}
FunctionEnd

Function un.RegisterFileTypes
    DeleteRegKey HKCU "${CLASSES}\Loadscope.Run"
    ReadRegStr $0 HKCU "${CLASSES}\.loadscope" ""
    ${If} $0 == Loadscope.Run
        DeleteRegValue HKCU "${CLASSES}\.loadscope" ""
    ${EndIf}
    !insertmacro RemoveIfEmpty .loadscope

    DeleteRegKey HKCU "${CLASSES}\Loadscope.Model"
    DeleteRegValue HKCU "${CLASSES}\.gguf\OpenWithProgids" Loadscope.Model
    !insertmacro RemoveIfEmpty .gguf\OpenWithProgids
    !insertmacro RemoveIfEmpty .gguf
    DeleteRegKey HKCU "${MODEL_VERB}"
    !insertmacro RemoveIfEmpty SystemFileAssociations\.gguf\shell
    !insertmacro RemoveIfEmpty SystemFileAssociations\.gguf
    !insertmacro RemoveIfEmpty SystemFileAssociations
    !insertmacro AnnounceFileTypes
FunctionEnd

Section Uninstall
    !insertmacro RequireClosed $INSTDIR
    Call un.RegisterFileTypes
    Delete "$SMPROGRAMS\Loadscope.lnk"
    ReadRegDWORD $0 HKCU "${UNINSTALL_KEY}" DesktopShortcut
    ${If} $0 == 1
        Delete "$DESKTOP\Loadscope.lnk"
    ${EndIf}
    ; File by file, so that whatever the user keeps in this folder stays.
    !include "${WORK}/remove-files.nsh"
    Delete "$INSTDIR\Uninstall.exe"
    RMDir $INSTDIR
    DeleteRegKey HKCU "${UNINSTALL_KEY}"
SectionEnd
